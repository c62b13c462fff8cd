from importlib import resources

import pytest

from batten import BattenError, datasets


def test_every_bundled_file_is_listed():
    files = (resources.files(datasets) / "csv").iterdir()
    assert sorted(file.name.removesuffix(".csv") for file in files) == datasets.names()


@pytest.mark.parametrize("name", datasets.names())
def test_every_set_loads_and_has_a_credit(name):
    assert min(datasets.load(name).shape) >= 2
    assert "Source: " in datasets.describe(name)


def test_boston_carries_its_caveat():
    assert "`black` on a racist assumption" in datasets.describe("boston")


@pytest.mark.parametrize("call", [datasets.load, datasets.describe])
def test_an_unknown_name_lists_the_known_ones(call):
    with pytest.raises(BattenError, match=r"Did you mean `cars`.*`aids`.*`quine`"):
        call("carz")
