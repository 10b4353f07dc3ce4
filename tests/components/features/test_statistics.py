import dataclasses

import numpy as np
import pytest
import scipy.sparse

from sparsefx.components.features.statistics import (
    Frequencies,
    Moments,
    Statistics,
    load_statistics,
    save_statistics,
)


@dataclasses.dataclass(frozen=True)
class Both(Statistics):
    rows: int
    m: Moments
    f: Frequencies


@pytest.mark.parametrize("seed", range(10))
def test_statistics_of_any_sharding_add_up_to_numpys_numbers(tmp_path, seed):
    random = np.random.default_rng(seed)
    values = 1.7e9 * (seed % 2) + random.normal(size=(200, 3))
    values[random.random(values.shape) < 0.3] = np.nan
    matrix = scipy.sparse.random(
        200, 10 ** (1 + seed % 5), 0.5 ** (1 + 3 * (seed % 5)), "csr", random_state=seed
    )
    shards = []
    for rows in np.split(np.arange(200), np.unique(random.integers(1, 200, 30))):
        part = matrix[rows]
        found = Both(len(rows), Moments.of(values[rows]), Frequencies.of(part.indices, part.data))
        save_statistics(str(tmp_path / "t"), {"x": found})
        shards.append(load_statistics(str(tmp_path / "t"), {"x": Both})["x"])

    total = sum(shards[1:], shards[0])

    assert total.rows == 200
    np.testing.assert_allclose(total.m.mean, np.nanmean(values, 0), 1e-12)
    np.testing.assert_allclose(total.m.squares / total.m.count, np.nanvar(values, 0), 1e-6)
    np.testing.assert_array_equal(total.m.low, np.nanmin(values, 0))
    np.testing.assert_array_equal(total.f.rows_of(np.arange(matrix.shape[1])), matrix.getnnz(0))
    np.testing.assert_allclose(total.f.totals, np.asarray(matrix.sum(0))[0, total.f.columns])
