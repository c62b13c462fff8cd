"""An edited file of either format is refused with a `BattenError`, or else is a model that can be used."""

import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import batten as bt

HERE = Path(__file__).parent
EDITS = 15
NAMES = [
    "lm", "lm_transforms", "lm_interaction", "backfit", "scaled_t", "gam_by", "gam_tensor_surface",
    "gam_curves", "gam_shape", "loess_robust", "lowess", "ksmooth", "smooth_spline",
]  # fmt: skip


def places(tree):
    """Each container in the JSON with each of its keys, but for most items of a long list."""
    keys = tree if isinstance(tree, dict) else range(min(len(tree), 4)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key])


def changed_value(value, others, rng):
    alike = [each for each in others if type(each) is type(value)]
    options = [None, alike[rng.integers(len(alike))], others[rng.integers(len(others))]]
    if isinstance(value, bool):
        options += [not value] * 3
    elif isinstance(value, int):
        options += [value + 1, value - 1, 0, -1, 2 * value, 10**6, 2**31, 10**30]
    elif isinstance(value, float):
        options += [0.0, -value, 1e300, {"float": "nan"}]
    elif isinstance(value, list):
        options += [value[1:], value[:-1], value + value[-1:], value[::-1], []]
    return json.loads(json.dumps(options[rng.integers(len(options))]))


def changed_array(content, rng):
    array = np.load(io.BytesIO(content))
    options = [
        array[1:], array[..., 1:], array[:0], array[::-1], array.T, array[None], array.ravel(), array * 0,
        np.concatenate([array, array]), array * np.nan, array * 1e200, array - np.int64(10**6), array > 0,
    ]  # fmt: skip
    np.save(file := io.BytesIO(), options[rng.integers(len(options))])
    return file.getvalue()


def edit(source, target, rng):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    arrays = [name for name in members if name.endswith(".npy")]
    if rng.random() < 0.3:
        name = rng.choice(arrays)
        members[name] = changed_array(members[name], rng)
    else:
        index = json.loads(members["model.json"])
        found = list(places(index["model"]))
        holder, key = found[rng.integers(len(found))]
        holder[key] = changed_value(holder[key], [each[at] for each, at in found], rng)
        members["model.json"] = json.dumps(index)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def use(model, new):
    model.predict_interval(new)
    str(model.summary())
    if isinstance(model, bt.Model):
        model.predict_interval(new, unconditional=True)
        model.effect("x1", n=3)


def refusals(source, folder, new, seeds):
    refused = 0
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            edit(source, folder / "edited", np.random.default_rng([seed, *source.name.encode()]))
            try:
                use(bt.load(folder / "edited"), new)
            except bt.BattenError:
                refused += 1
    return refused


@pytest.fixture(scope="module")
def new(script):
    return script.new_rows()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("version", [1, 2])
def test_random_edits(version, name, new, tmp_path):
    assert 0 < refusals(HERE / f"format-{version}" / f"{name}.batten", tmp_path, new, range(EDITS)) < EDITS


def test_random_edits_of_interleaved_groups(script, tmp_path):
    rows = script.training_rows().assign(id=np.arange(script.ROWS) % 40)
    model = bt.gam("y ~ s(x1, k = 4) + s(id, bs = 're') + s(x2, id, bs = 're')", rows)
    assert model._fit.design.grouped
    model.save(tmp_path / "groups")
    assert 0 < refusals(tmp_path / "groups", tmp_path, rows[:50], range(5 * EDITS)) < 5 * EDITS
