import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def oracle():
    """What oracle.R wrote."""
    return json.loads((Path(__file__).parent / "oracle.json").read_text())


@pytest.fixture
def d(oracle):
    return pd.DataFrame(oracle["data"])
