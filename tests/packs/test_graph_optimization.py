"""The optimized models against OpenCV's implementations on the published files."""

import cv2
import numpy as np
import pytest
from skimage.transform import SimilarityTransform

from streamer.demo_clip import SHOTS, render_image
from streamer.packs.alignment import TEMPLATE, align_face
from streamer.packs.graph_optimization import optimize_sface
from streamer.packs.session import cache_model, create_session
from tests.support.onnx_models import write_float_sface
from tests.support.paths import CACHE_DIRECTORY

# Two faces, in an image whose sides are not multiples of 32.
IMAGE = np.ascontiguousarray(render_image(SHOTS[2], 0)[:350, :630])


@pytest.fixture(scope="module")
def opencv_detections(sface_spec):
    """(2, 15) rows of box, landmarks and score."""
    rows = cv2.FaceDetectorYN.create(str(sface_spec.files[0]), "", IMAGE.shape[1::-1], 0.5).detect(IMAGE)[1]
    assert len(rows) == 2
    return rows


@pytest.fixture(scope="module")
def opencv_landmarks(opencv_detections):
    return list(opencv_detections[:, 4:14].reshape(-1, 5, 2))


@pytest.fixture(scope="module")
def opencv_embeddings(opencv_detections, model_directory):
    embedder = cv2.FaceRecognizerSF.create(str(write_float_sface(model_directory, CACHE_DIRECTORY)), "")
    return [embedder.feature(embedder.alignCrop(IMAGE, row))[0].copy() for row in opencv_detections]


def test_yunet_matches_opencv(sface, opencv_detections):
    (detections,) = sface.detector.detect([IMAGE])
    rows = [[*box, *landmarks.ravel(), score] for box, landmarks, score, _ in detections]
    np.testing.assert_allclose(rows, opencv_detections, atol=0.01)


def test_quantized_sface_is_close_to_opencv(sface, opencv_landmarks, opencv_embeddings):
    embeddings, normalize = sface.embedder.embed([IMAGE] * 2, opencv_landmarks), sface.embedder.normalize_embedding
    for embedding, expected in zip(embeddings, opencv_embeddings, strict=True):
        assert normalize(embedding) @ normalize(expected) > 0.99
        assert np.linalg.norm(embedding) == pytest.approx(np.linalg.norm(expected), rel=0.03)


def test_float_sface_matches_opencv(sface_spec, opencv_landmarks, opencv_embeddings, tmp_path):
    model_path = cache_model(tmp_path / "float.onnx", lambda: optimize_sface(sface_spec.files[1], quantize=False))
    face = align_face(IMAGE, opencv_landmarks[0])
    embedding = create_session(model_path, sface_spec.providers).run(None, {"image": face[None]})[0][0]
    np.testing.assert_allclose(embedding, opencv_embeddings[0], atol=0.02)


def test_align_face_matches_least_squares_similarity():
    template = np.column_stack([TEMPLATE.real, TEMPLATE.imag])
    landmarks = SimilarityTransform(scale=1.3, rotation=0.3, translation=(120, 30))(template)
    landmarks += np.random.default_rng(0).normal(0, 3, (5, 2))
    expected = cv2.warpAffine(IMAGE, SimilarityTransform.from_estimate(landmarks, template).params[:2], (112, 112))
    np.testing.assert_allclose(align_face(IMAGE, landmarks), expected, atol=1)
