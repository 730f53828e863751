"""Locations of the evaluation data, the cache and the plots."""

from tests.support.paths import PROJECT_ROOT, TEST_DATA_ROOT

DATA_DIRECTORY = TEST_DATA_ROOT / "data"
MODELS_DIRECTORY = TEST_DATA_ROOT / "models"
SITCOM_PATH = DATA_DIRECTORY / "video" / "sitcom.mp4"
# Embeddings, libraries and media that are slow to generate. Ignored by git.
CACHE_DIRECTORY = PROJECT_ROOT / ".benchmarks"
IMAGES_DIRECTORY = PROJECT_ROOT / "docs" / "images"
