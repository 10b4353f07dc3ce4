import pytest

from sparsefx.pipeline import export_model
from tests.components.export.pipelines import assert_same, random_case, served

QUICK = 9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(n, marks=pytest.mark.slow) for n in range(QUICK, 150))]
)
def test_a_random_pipeline_answers_the_same(seed, tmp_path):
    pipeline, rows = random_case(seed)
    export_model(pipeline, tmp_path)
    assert_same(served(tmp_path, rows), pipeline, rows)
