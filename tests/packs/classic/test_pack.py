import cv2
import numpy as np
import pytest
from skimage.data import astronaut

from streamer.packs.classic import DESCRIPTORS
from streamer.packs.classic.alignment import funnel_eyes, to_grayscale
from streamer.packs.registry import load_pack, resolve_pack

# Eye positions in the `portrait` fixture.
EYES = np.array([[203.5, 101.5], [246.5, 104]], np.float32)


def load_classic_pack(cache_directory, descriptor=None):
    return load_pack(resolve_pack("classic", None, cache_directory, descriptor=descriptor))


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return load_classic_pack(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def portrait():
    return np.ascontiguousarray(astronaut()[:256, :400, ::-1])


def detect_landmarks(pack, image):
    [detections] = pack.detector.detect([image])
    return [detection.landmarks for detection in detections if detection.score >= pack.detector.config.embed_score]


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (0, 0.27), (15, 0.6), (-12, 0.6)])
def test_face_is_detected_once_with_accurate_eyes(pack, portrait, degrees, scale):
    matrix = cv2.getRotationMatrix2D((200, 128), degrees, scale)
    image = cv2.warpAffine(cv2.GaussianBlur(portrait, (0, 0), 0.4 / scale), matrix, (400, 256))
    [landmarks] = detect_landmarks(pack, image)
    assert np.linalg.norm(landmarks[:2] - cv2.transform(EYES[None], matrix)[0], axis=1).max() < 9 * scale


@pytest.mark.parametrize("shape", [(1, 1), (19, 500), (20, 20), (21, 20), (200, 200)])
def test_noise_image_has_no_detections(pack, shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert pack.detector.detect([noise]) == [[]]


@pytest.mark.parametrize("direction", [1, -1])
def test_profiles_are_detected_in_both_directions(pack, data_directory, direction):
    paths = sorted(data_directory.glob("cfp/*/profile-01.jpg"))[-12:]
    faces = [
        cv2.resize(cv2.imread(str(path))[:, ::direction], (70, 70), interpolation=cv2.INTER_AREA) for path in paths
    ]
    batch = pack.detector.detect([np.pad(face, ((20, 20), (20, 20), (0, 0))) for face in faces])
    max_scores = [max((detection.score for detection in detections), default=0) for detections in batch]
    assert np.mean(np.array(max_scores) >= pack.detector.config.start_score) >= 0.5


def test_funneling_reduces_eye_position_variance(portrait):
    initial_eyes = EYES + np.random.default_rng(0).normal(0, 3.5, (12, 2, 2)).astype(np.float32)
    refined_eyes = np.array([funnel_eyes(to_grayscale(portrait), eyes) for eyes in initial_eyes])
    assert refined_eyes.std(axis=0).mean() < 0.5 * initial_eyes.std(axis=0).mean()
    assert np.abs(refined_eyes.mean(axis=0) - EYES).max() < 5


def test_aligned_crop_has_published_size_and_saturation(pack, portrait):
    crop = pack.embedder.align_face(portrait, detect_landmarks(pack, portrait)[0])
    assert crop.shape == (115, 110)
    assert [np.mean(crop == 0), np.mean(crop == 1)] == pytest.approx([0.01, 0.01], abs=0.002)


@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_embedding_matches_darkened_image_but_not_inverted_image(tmp_path, portrait, descriptor):
    pack = load_classic_pack(tmp_path, descriptor)
    images = [portrait, portrait // 2, portrait[::-1].copy()]
    embeddings = pack.embedder.embed(images, 3 * [detect_landmarks(pack, portrait)[0]])
    original, darkened, inverted = map(pack.embedder.normalize_embedding, embeddings)
    assert original @ darkened > pack.embedder.config.min_link_similarity > original @ inverted


@pytest.mark.parametrize(
    "landmarks", [np.zeros((5, 2)), np.arange(10).reshape(5, 2) * 900 - 2000], ids=["coincident", "out-of-bounds"]
)
def test_degenerate_landmarks_give_finite_embedding(pack, portrait, landmarks):
    assert np.isfinite(pack.embedder.embed([portrait], [landmarks.astype(np.float32)])).all()
