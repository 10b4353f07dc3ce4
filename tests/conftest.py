import gc
import os
import random
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# As in the command: TensorFlow and Beam make millions of objects that are no garbage.
gc.set_threshold(200_000, 20, 100)

ROOT = Path(__file__).resolve().parent.parent


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Keras draws the seeds of its weights from `random`. This comes before a test's fixtures too."""
    random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder with Banking77, WordNet's glosses and the GloVe slice, which are not in the repository."""
    folder = Path(os.environ.get("SPARSEFX_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "banking77").is_dir():
        pytest.skip("the real data sets are not distributed with sparsefx; set SPARSEFX_DATA to their folder")
    return folder
