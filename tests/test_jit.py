import os
import subprocess
import sys

import pytest

import batten as bt

INNER = """
from batten.jit import kernel

SHIFT = {shift}


@kernel
def scaled(x):
    return {factor} * x
"""

OUTER = """
import numba
from inner import SHIFT, scaled

from batten.jit import kernel


@kernel
def outer(x):
    return scaled(x) + SHIFT


print(outer(1))
scope = {}
exec("def generated(x): return x + 1", scope)
assert numba.njit(scope["generated"])(1) == 2
"""

FITS = """
import batten as bt

cars, trees = bt.datasets.load("cars"), bt.datasets.load("trees")
values = [
    bt.lm("dist ~ speed", cars).deviance,
    bt.gam("dist ~ s(speed)", cars, "tweedie").deviance,
    bt.gam("Volume ~ te(Girth, Height, k = 3)", trees, "gamma", "log").deviance,
    bt.gam("Volume ~ s(Girth, Height, k = 10)", trees).deviance,
    bt.loess("dist ~ speed", cars).fitted[3],
    bt.loess("Volume ~ Girth + Height", trees).fitted[3],
    bt.smooth_spline(cars.speed, cars.dist).fitted[3],
    bt.ksmooth(cars.speed, cars.dist, "normal", 3).fitted[3],
]
print(*values)
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-B", *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def run(tmp_path):
    """Gives the kernel's result in a new process, and whether it was compiled."""
    (tmp_path / "outer.py").write_text(OUTER)

    def run(factor=2, shift=0):
        (tmp_path / "inner.py").write_text(INNER.format(factor=factor, shift=shift))
        done = python(tmp_path / "outer.py", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        return int(done.stdout), "compiling" in done.stderr

    return run


def test_machine_code_is_kept_until_something_in_it_changes(run):
    assert run() == (2, True)
    assert run() == (2, False)
    assert run(factor=3) == (3, True)
    assert run(factor=3, shift=10) == (13, True)


@pytest.mark.parametrize(("suffix", "size"), [("nbi", 0), ("nbc", 50)])
def test_a_cache_that_is_cut_off_is_made_again(run, tmp_path, suffix, size):
    run()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, size)
    assert [run()[0], run()[0]] == [2, 2]
    assert file.stat().st_size > size


def test_the_answers_are_the_same_with_the_compiler_switched_off():
    scope = {"bt": bt}
    exec(FITS, scope)
    interpreted = python("-W", "error", "-c", FITS, NUMBA_DISABLE_JIT="1").stdout.split()
    assert list(map(float, interpreted)) == pytest.approx(scope["values"], rel=1e-6)


def test_garbage_is_still_collected_and_files_left_open_are_still_written(tmp_path):
    program = """
import gc, os, batten as bt
os.chdir(os.environ["FOLDER"])
bt.lm("dist ~ speed", bt.datasets.load("cars"))
assert gc.isenabled() and not gc.get_freeze_count()
held = open("held", "w")
held.write("kept")
class Last:
    def __del__(self):
        with open("dropped", "w") as file:
            file.write("kept")
last = Last()
last.cycle = last
del last
"""
    python("-c", program, FOLDER=str(tmp_path))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept", "kept"]
