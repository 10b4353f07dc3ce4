import random

import pyarrow as pa
import pytest

from sparsefx.components.text.index import TermIndex


@pytest.mark.parametrize("seed", range(20))
def test_a_term_is_found_where_a_list_has_it_first(seed):
    rng = random.Random(seed)

    def word():
        # Long words that differ only in the middle share their hash.
        middle = "".join(rng.choices("ab\0é", k=rng.randrange(5)))
        return "h" * rng.choice([0, 0, 5, 8, 40]) + middle + "t" * rng.choice([0, 0, 7, 9])

    terms = [word() for _ in range(rng.choice([0, 1, 50, 300]))]
    asked = [None, *(word() for _ in range(300)), *terms]
    index = TermIndex.of(pa.array(["sliced off", *terms])[1:])
    expected = [terms.index(term) if term in terms else -1 for term in asked]
    assert index.find(pa.array(["sliced off", *asked])[1:]).tolist() == expected
    assert index.find(pa.array([], pa.string())).tolist() == []
