"""Every op's `batch` against its `graph`, traced and optimized as a saved model runs it."""

import random

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components import ops
from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.columns.categories import WHOLE_NUMBER
from sparsefx.components.ops import Chain
from sparsefx.components.records.tensors import to_tensor
from sparsefx.components.text.options import CountOptions, WeightOptions
from tests.components.text import samples
from tests.support import as_array

EDGES = [-1e30, -2.5, -0.0, 0.1, 0.3, 0.1 + 0.2, 0.7, 1.0, 2.0**24 + 1, 1e30]
WORDS = [
    "",
    " ",
    "2",
    "2.0",
    "2,00",
    "007",
    "1e-05",
    "TRUE",
    "true",
    "é",
    "e\u0301",
    "ß",
    "İ",
    "ΟΔΟΣ",
    "a\0b",
]
WORDS += ["\uffff", "😀", "2\n", "9" * 40, "x" * 70]
UNTIDY = [" a\xa0", "\u0301e\u0301\u0301", "α\u0314\u0301\u0345", "\u1112\u1161\u11ab ", "e\u0301\uffff"]
DATES = [
    "",
    "NaT",
    "2024-02-29",
    "2023-02-29",
    "1969-12-31T23:59:59.5",
    "9999-12-31T23:00-02:00",
    "٢٠٢٤-01-01",
]
DATES += ["0001-01-01", " 2001-09-09 01:46+02:00\xa0", "30/Sep/21 17:20", "30/ſep/21 17:20", "31/sep/21 7:20"]
PLAIN_DATES = [
    "2024-02-29",
    "0000-01-01",
    "2024-01-01 24:00:00",
    "2024-01-01T23:59:60",
    "2024-01-01T10+01:00",
]
PLAIN_DATES += [
    "2024-01-01x10:00:00",
    "2023-02-29 10:00:00",
    "2024-01-01T10:00+01",
    "+024-01-01",
    "2024-13-01",
]
"""They have the lengths of those that Arrow is given to parse."""


def floats(rng, shape=()):
    """Gaps, infinities, the edges, and the floats of both widths next to each edge."""
    beside = [
        np.nextafter(np.array(EDGES, kind), kind(end))
        for kind in (np.float32, np.float64)
        for end in (-9e30, 9e30)
    ]
    pool = np.concatenate([EDGES, np.float32(EDGES), *beside, [np.nan, np.inf, -np.inf], rng.normal(size=9)])
    # TensorFlow takes the floats below 1e-38 for 0.
    return rng.choice(pool[(pool == 0) | ~(abs(pool) < 1e-38)], (300, *shape))


def integers(rng):
    return rng.choice([ABSENT, ABSENT + 1, -(2**53) - 1, -1, 0, 7, 2**24 + 1, 2**63 - 1], 60)


def times(rng):
    edges = np.array(["0001-01-01", "1900-03-01", "1970-01-01", "2000-02-29", "2025-01-01"], "M8[us]").view(
        int
    )
    return np.concatenate([edges[1:] - 1, edges, [ABSENT], rng.integers(-6 * 10**16, 25 * 10**16, 99)])


def strings(rng, pool=WORDS):
    return pa.array([pool[at] for at in rng.integers(0, len(pool), 200)], pa.large_string())


def terms(rng):
    return pa.array([WORDS[at] for at in rng.permutation(len(WORDS))[:9]], pa.large_string())


def counts(rng):
    return scipy.sparse.csr_array(rng.poisson(0.4, (30, 5)).astype(np.float32))


def counting(rng, hashed):
    texts = samples.random_texts(python := random.Random(int(rng.integers(10**6))), 20)
    tokenize, texts = ops.Tokenize(CountOptions(**samples.random_settings(python))), pa.array(texts)
    known = tokenize.batch(texts).terms[::2]
    columns, width = (ops.Hash(11), 11) if hashed else (ops.Lookup(known), len(known) + 1)
    return Chain(tokenize, ops.CountTerms(columns, width, binary=bool(rng.integers(2)))), texts


CASES = {
    "Cast": lambda rng: [
        (ops.Cast(to), x) for to in ("float32", "float64") for x in (floats(rng), integers(rng))
    ],
    "Fill": lambda rng: [
        (ops.Fill(rng.normal(size=3)), floats(rng, [3])),
        (ops.Fill(5.5, mark=0.1), floats(rng)),
        (ops.Fill(-(2**53) - 3), integers(rng)),
        (ops.Fill("é".encode()), np.array([word.encode() for word in WORDS], object)),
    ],
    "Clip": lambda rng: [
        *((ops.Clip(*ends), floats(rng, [2])) for ends in [(0.1, 0.7), (None, 0.3), (-2.5, None)]),
        *((ops.Clip(*ends), integers(rng)) for ends in [(0, 2**62 + 1), (None, 3)]),
    ],
    "Affine": lambda rng: [
        (ops.Affine(rng.normal(size=3), rng.random(3)), floats(rng, [3])),
        (ops.Affine(factor=0.1, offset=-3), floats(rng)),
    ],
    "Log1p": lambda rng: [(ops.Log1p(), floats(rng))],
    "Guard": lambda rng: [(ops.Guard(tf.math.is_nan, "a gap"), rng.normal(size=9))],
    "Bucketize": lambda rng: [
        (ops.Bucketize(edges, 99, precision), floats(rng))
        for edges in ([], EDGES, np.unique(np.float32(EDGES)).astype(float))
        for precision in ("float32", "float64")
    ],
    "TimeParts": lambda rng: [
        (
            ops.TimeParts(
                ("year", "month", "day", "day_of_year", "weekday", "hour", "minute", "seconds"), cyclic
            ),
            times(rng),
        )
        for cyclic in (False, True)
    ],
    "ParseTimes": lambda rng: [
        *((ops.ParseTimes(format), strings(rng, DATES)) for format in (None, "%d/%b/%y %H:%M")),
        *((ops.ParseTimes(None), strings(rng, ["", "1969-12-31T23:59:59", cell])) for cell in PLAIN_DATES),
        *((ops.ParseTimes(format), floats(rng)) for format in ("unix", "unix_ms")),
        (ops.ParseTimes("unix"), strings(rng, ["nan", "1.5", "-0.25", "1e3", "1e300"])),
    ],
    "ReadClocks": lambda rng: [
        *(
            (ops.ReadClocks(ops.ParseTimes(format, last_year=2020), zone), strings(rng, DATES + PLAIN_DATES))
            for format, zone in [(None, None), (("%d/%b/%y %H:%M", "iso"), "Europe/Berlin"), (None, "UTC")]
        ),
        (ops.ReadClocks(ops.ParseTimes("unix"), "America/Chicago"), rng.uniform(-5e9, 9e9, 300)),
    ],
    "Digits": lambda rng: [(Chain(ops.Digits(), ops.Cast("float64")), floats(rng, [2]))],
    "Unmark": lambda rng: [
        (Chain(ops.Unmark(["2", "é", "0.1", "-1"]), then), cells)
        for then, cells in [
            (ops.Spell(), strings(rng)),
            (ops.Spell(), pa.array(rng.integers(-2, 4, 30))),
            (None, pa.array(floats(rng))),
            (None, pa.array(np.float32([0.1, 2, 3]))),
        ]
    ],
    "Tidy": lambda rng: [(ops.Tidy(trims), strings(rng, WORDS + UNTIDY)) for trims in (False, True)],
    "ParseNumerals": lambda rng: [(ops.ParseNumerals(), strings(rng))],
    "Spell": lambda rng: [(ops.Spell([WHOLE_NUMBER]), x) for x in (strings(rng), integers(rng))],
    "Lookup": lambda rng: [
        (ops.Lookup(terms(rng)), strings(rng)),
        (ops.Lookup(terms(rng)[:0], unknown=3), strings(rng)),
        (ops.Lookup(terms(rng), rng.integers(-1, 4, 9), 4, by_value=ops.ParseNumerals()), strings(rng)),
    ],
    "LookupNumbers": lambda rng: [
        (ops.LookupNumbers(floats(rng)[:size], precision), floats(rng))
        for size in (0, 40)
        for precision in ("float32", "float64")
    ],
    "Pick": lambda rng: [(ops.Pick(np.array([0, 2, 3])), x) for x in (counts(rng), counts(rng).toarray())],
    "Interpolate": lambda rng: [
        (ops.Interpolate([[-1, -1, 0, 0.5, 0.5, 2], [3]], [rng.random(6), [7]]), x.reshape(-1, 2))
        for x in (floats(rng)[:40], rng.integers(-4, 6, 40) / 2)
    ],
    "ByQuantiles": lambda rng: [
        (
            ops.ByQuantiles(np.array([[-1, 0, 0, 2.0], [3, 3, 3, 3]]), np.linspace(0, 1, 4), is_normal),
            x.reshape(-1, 2),
        )
        for x in (floats(rng)[:40], rng.integers(-4, 8, 40) / 2)
        for is_normal in (False, True)
    ],
    "Take": lambda rng: [(ops.Take(rng.random((4, 4, 2))), rng.integers(0, 4, size)) for size in (9, (9, 2))],
    "Hash": lambda rng: [(ops.Hash(2**31 - 3, empty), strings(rng)) for empty in (0, 2**31 - 3)],
    "Combine": lambda rng: [(ops.Combine(1000), [rng.integers(-1, 2**31, 50) for _ in range(3)])],
    "OneHot": lambda rng: [
        (ops.OneHot(5), rng.integers(-1, 5, 40)),
        (ops.OneHot(5, "float64"), np.stack([rng.integers(-1, 2, 40), rng.choice([-1, 2, 4], 40)], 1)),
    ],
    "Tokenize": lambda rng: [counting(rng, hashed=False)],
    "CountTerms": lambda rng: [counting(rng, hashed=True)],
    "Weigh": lambda rng: [
        (ops.Weigh(WeightOptions(**options), rng.random(5) * (rng.random(5) > 0.2), 1.7), counts(rng))
        for options in (
            {"weighting": "count"},
            {"weighting": "bm25", "b": 0.3},
            *(
                {"weighting": "tfidf", "norm": norm, "sublinear_tf": norm == "l1"}
                for norm in ("l1", "l2", None)
            ),
        )
    ],
}
ROUNDED_OTHERWISE = {"Affine", "ByQuantiles", "Interpolate", "Log1p", "TimeParts", "Weigh"}
"""The optimizer turns a division into a product, and the libraries have their own logarithms and sines."""


def test_every_op_has_its_cases():
    assert {name for name, kind in vars(ops).items() if hasattr(kind, "batch")} == {*CASES, "Chain"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 12))])
@pytest.mark.parametrize("name", CASES)
def test_a_batch_and_a_graph_agree(name, seed):
    for op, values in CASES[name](np.random.default_rng(seed)):
        plain = values.to_numpy() if isinstance(values, pa.NumericArray) else values
        given = list(map(to_tensor, plain)) if isinstance(plain, list) else to_tensor(plain)
        ours, theirs = op.batch(values), as_array(tf.function(op.graph, autograph=False)(given))
        if isinstance(ours, pa.NumericArray):
            ours = ours.to_numpy(zero_copy_only=False)
        elif isinstance(ours, pa.Array):
            ours = np.array(ours.cast(pa.large_binary()).to_pylist(), object)
        elif scipy.sparse.issparse(ours):
            ours, theirs = ours.toarray(), theirs.toarray()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if name in ROUNDED_OTHERWISE:
            np.testing.assert_allclose(ours, theirs, rtol=1e-14, atol=2.0**-40 * (name == "TimeParts"))
        else:
            np.testing.assert_array_equal(ours, theirs)
