import filelock
import pytest

from tests.pipeline.hostile import make_hostile_output


@pytest.fixture(scope="session")
def hostile(tmp_path_factory, worker_id):
    """A folder with `out`, from `init` and `run` on hostile data, and `applied`, from `apply`.

    The processes of one test run share it.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "hostile"
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            folder.mkdir()
            make_hostile_output(folder)
    return folder
