import pytest

from tests.pipeline.hostile import make_hostile_output


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A folder with `out`, from `init` and `run` on hostile data, and `applied`, from `apply`."""
    return make_hostile_output(tmp_path_factory.mktemp("hostile"))
