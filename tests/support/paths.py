"""Locations of the project, the evaluation data and the test cache."""

import os
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
TEST_DATA_ROOT = Path(os.environ.get("CASTLIST_TEST_DATA", PROJECT_ROOT.parent / "shared"))
CACHE_DIRECTORY = PROJECT_ROOT / ".test_cache"
# Selects sface if its model files are present, and otherwise the pack that needs none.
PACK_SETTINGS = {"models": TEST_DATA_ROOT / "models"} if (TEST_DATA_ROOT / "models").is_dir() else {"pack": "classic"}
