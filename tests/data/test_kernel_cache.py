import os
import subprocess
import sys

PROGRAM = """
import sys

import numpy as np

from batten.jit import kernel


@kernel
def doubled(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = 2 * x[i]
    return out


print(doubled(np.ones(3)).sum(), len(doubled.stats.cache_hits), "numba.np.linalg" in sys.modules)
print(doubled(np.ones(3, dtype=sys.argv[1])).sum())
"""


def test_a_cached_kernel_loads_without_the_compiler_and_others_still_compile(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(dtype):
        command = [sys.executable, tmp_path / "program.py", dtype]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run("float64") == ["6.0", "0", "True", "6.0"]
    assert run("int32") == ["6.0", "1", "False", "6.0"]
