"""The files of every released format open, and give the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import batten as bt
from batten.storage.files import VERSION

HERE = Path(__file__).parent


def _check_wider_bands(found, expected):
    """Bands under a shape have been widened since, about the same estimates. These entries are taken out."""
    for key, columns in (("interval", 4), ("effect", 2), ("coefficients", 2)):
        now, then = (np.reshape(each.pop(key), (-1, columns)) for each in (found, expected))
        np.testing.assert_allclose(now[:, 0], then[:, 0], rtol=1e-8)
        assert (now[:, 1] > 0.999999 * then[:, 1]).all()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_released_files_give_their_answers(script, version):
    folder = HERE / f"format-{version}"
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        found = script.answers_of(name, bt.load(folder / f"{name}.batten"))
        if (version, name) == (1, "gam_shape"):
            _check_wider_bands(found, expected)
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=1e-8, atol=1e-11, err_msg=f"{name}: {key}")
