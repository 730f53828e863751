import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from models.jit import jit

@jit
def sum_finite(values):
    total = 0.0
    for value in values:
        if np.isfinite(value):
            total += value
    return total

print(sum_finite(np.array([1, np.nan, -np.inf, 2])), sum_finite.stats.cache_hits.total())
"""


def test_compiled_function_keeps_nan_semantics_and_is_cached_across_processes(tmp_path):
    script_path = tmp_path / "program.py"
    script_path.write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    outputs = [subprocess.check_output([sys.executable, script_path], env=environment, text=True) for _ in range(2)]
    assert [output.split() for output in outputs] == [["3.0", "0"], ["3.0", "1"]]
