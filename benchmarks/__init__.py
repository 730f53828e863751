"""Accuracy and performance benchmarks. `python -m benchmarks` runs them."""

import os

# The same default as the `castlist` command. Idle BLAS threads spin, which would double every CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
