"""The files of every released format open, and give the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import batten as bt
from batten.storage.files import VERSION

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_released_files_give_their_answers(script, version):
    folder = HERE / f"format-{version}"
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        found = script.answers(bt.load(folder / f"{name}.batten"))
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=1e-8, atol=1e-11, err_msg=f"{name}: {key}")
