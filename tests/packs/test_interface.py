"""The `Detector` and `Embedder` contracts, for each built-in pack."""

import numpy as np

from streamer.demo_clip import EILEEN, GRACE
from tests.support.frame_factory import create_static_role, render_image

IMAGES = [
    render_image(create_static_role(GRACE, 0.25), create_static_role(EILEEN, 0.75)),
    render_image(),
    render_image(create_static_role(EILEEN))[:300, 100:500] // 2,
]


def test_detections_are_independent_of_batch(pack):
    results = pack.detector.detect(IMAGES)
    start_score = pack.detector.config.start_score
    assert [sum(detection.score >= start_score for detection in detections) for detections in results] == [2, 0, 1]
    np.testing.assert_equal(results, [pack.detector.detect([image])[0] for image in IMAGES])


def test_embeddings_are_independent_of_batch(pack):
    images = [IMAGES[0], IMAGES[2]]
    landmarks = [detections[0].landmarks for detections in pack.detector.detect(images)]
    expected = [pack.embedder.embed([image], [points])[0] for image, points in zip(images, landmarks, strict=True)]
    np.testing.assert_array_equal(pack.embedder.embed(images, landmarks), np.array(expected, np.float32), strict=True)
