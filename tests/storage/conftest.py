import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("make_fixtures.py"))))


@pytest.fixture(scope="session")
def script():
    return SCRIPT


@pytest.fixture(scope="session", params=SCRIPT.MODELS)
def saved(request, tmp_path_factory):
    """Each kind of model, and its file."""
    model = SCRIPT.MODELS[request.param](SCRIPT.training_rows())
    path = tmp_path_factory.mktemp("models") / "model.batten"
    model.save(path)
    return SimpleNamespace(name=request.param, model=model, path=path)
