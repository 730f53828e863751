"""The castlist application: media input, storage, transports and the command line."""

import os

__version__ = "0.2.0"

# ONNX Runtime reads this at import, before its API can disable telemetry. Every process runs this module first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
