"""What `init` learns about a column, from which each kind tells whether the column is one of its own."""

import collections
import dataclasses
import functools
import re
import zlib
from collections.abc import Iterator, Mapping, ValuesView
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import to_numpy
from sparsefx.components.io import buffers

DISTINCT = 20_000
"""The most distinct values that are counted of one column."""

FEW_ROWS = 20
"""Below this, that all values differ says nothing."""

WORDS = 10
"""The most distinct words that may stand among a column's numbers, for its gaps."""

ID_NAME = r"(^|_)(id|uuid|guid|idx|index|key)$|^unnamed_\d+$|^index_level_\d+$"
CODE_NAME = r"(^|_)(id|uid|zip|zipcode|postcode|code|cd|type|class|category|sku|upc|ean|isbn|mcc|fips)$"
DURATION_NAME = r"(^|_)(duration|length|elapsed|runtime|lap|pace|spent|taken|wait|delay|uptime)(_|$)"
UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
"""The scripts that put no spaces between words."""


class Proposal(NamedTuple):
    reason: str
    options: dict[str, Any] | None = None
    """The feature, without its `column`; or None, where the column is left out."""
    keep: bool = False
    """Whether a column that is no feature goes under `keep`."""
    note: str = ""
    """What the user must check about a feature. It is also said on the terminal."""

    @property
    def kind(self) -> str | None:
        return (self.options or {}).get("kind")

    def noting(self, note: str) -> "Proposal":
        return self._replace(note=f"{self.note} {note}".strip())


class Times(NamedTuple):
    formats: list[str]
    """One for each form that the cells have, the commonest first."""
    rivals: list[str]
    """The formats that fit one form equally well, and give other times."""
    rows: int
    strays: list[str]
    """The few cells that are no time, or that stand for none."""
    all_midnight: bool
    short_years: set[int]
    """The years of two digits, as strptime takes them."""


def shortened(texts: pa.Array) -> pa.Array:
    """The texts cut to 200 characters, with a checksum that keeps apart those that start alike."""
    if buffers.lengths(texts).max(initial=0) <= 200:
        return pa.concat_arrays([texts])  # A slice would keep the cells around it alive.
    cells = (c if len(c) <= 200 else f"{c[:200]}{zlib.crc32(c.encode())}" for c in to_numpy(texts))
    return pa.array(cells, texts.type)


class Counts(Mapping[str, int]):
    """The rows of each value, until there are more than `DISTINCT` values.

    They wait in Arrow, uncounted while they are few, since of a column of fractions nothing asks for them.
    """

    def __init__(self) -> None:
        self._values, self._rows = list[pa.Array](), list[np.ndarray]()
        self._distinct = self._waiting = 0

    def add(self, texts: pa.Array) -> None:
        if self._distinct + self._waiting > DISTINCT and len(self) > DISTINCT:
            return
        rows = np.broadcast_to(1, len(texts))
        if len(texts) > DISTINCT // 5:
            texts, counts = pc.value_counts(texts)[: DISTINCT + 1].flatten()
            rows = np.array(counts)
        self._values.append(shortened(texts))
        self._rows.append(rows)
        self._waiting += len(texts)

    def total(self) -> int:
        return sum(int(rows.sum()) for rows in self._rows)

    def __len__(self) -> int:
        if self._waiting:
            coded = pa.concat_arrays(self._values).dictionary_encode()
            rows = np.bincount(coded.indices.to_numpy(), np.concatenate(self._rows)).astype(np.int64)
            self._values, self._rows = [coded.dictionary], [rows]
            self._distinct, self._waiting = len(rows), 0
        return self._distinct

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_value)

    def __getitem__(self, value: str) -> int:
        return self._by_value[value]

    def values(self) -> ValuesView[int]:
        return self._by_value.values()

    @functools.cached_property
    def _by_value(self) -> dict[str, int]:
        return dict(zip(to_numpy(self._values[0]), self._rows[0].tolist(), strict=True)) if len(self) else {}


@functools.lru_cache
def _is_named(name: str, pattern: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return bool(re.search(pattern, "_".join(words).lower()))


@dataclasses.dataclass
class ColumnSummary:
    """What one column holds."""

    name: str
    columns: int = 1
    """How many columns its table has."""
    rows: int = 0
    filled: int = 0
    filled_in_train: int = 0
    counts: Counts = dataclasses.field(default_factory=Counts)
    sample: list[str] = dataclasses.field(default_factory=list)
    """Cells from all over the column, cut short."""
    sample_words: int = 0
    sample_unspaced: int = 0
    """What those cells hold in their whole length: words, and characters of scripts without spaces."""
    listed: bool = False
    holds_words: bool = False
    """Whether its type is text, or lists of text."""
    sparse: bool = False
    image: tuple[int, int] | None = None
    """The height and width of its first image."""
    has_terms: bool = False
    """Whether a row of `train` has something that the default tokenizer keeps."""
    numbers: int = 0
    numbers_in_train: int = 0
    others: int = 0
    """The cells that are neither numbers nor a usual way to write a missing one."""
    words: dict[str, None] = dataclasses.field(default_factory=dict)
    """The cells without a digit, in their order, until there are more than `WORDS`."""
    unit: str = ""
    gaps: str | None = None
    """Where the first missing number is."""
    shapes: set[tuple[int, ...]] = dataclasses.field(default_factory=set)
    whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    sentinels: collections.Counter[float] = dataclasses.field(default_factory=collections.Counter)
    usual_range: tuple[float, float] = (np.inf, -np.inf)
    """The rows of each number such as -999, and the range of the others."""
    unusable: str | None = None
    """Why no feature can read it."""
    not_dense: str | None = None
    """Why a dense feature cannot read it."""
    times: Times | None = None

    @property
    def is_word_lists(self) -> bool:
        return self.listed and self.holds_words and bool(self.sample)

    @property
    def is_numbers(self) -> bool:
        if self.is_word_lists or not self.numbers or len(self.words) > WORDS or self.are_mixed_codes:
            return False
        if self.others and len(self.counts) <= FEW_ROWS:  # Such as 0, 1, 2 and `3+`.
            return not self.not_dense and self.numbers >= 4 * self.others
        return self.numbers >= 4 * self.others or (not self.not_dense and len(self.counts) > 2 * FEW_ROWS)

    @property
    def are_mixed_codes(self) -> bool:
        """Whether most may be digits, but others such as `V57` or `85123A` show that they are no amounts."""
        if not (self.others and self.not_dense):
            return False
        lettered = sum(bool(re.match(r"[A-Z]+-?\d", cell)) for cell in self.counts)
        return lettered >= 3 or self.is_named(f"{ID_NAME}|{CODE_NAME}")

    @property
    def known(self) -> int:
        """How many cells a feature would get a value from."""
        return self.times.rows if self.times else self.numbers if self.is_numbers else self.filled

    @property
    def is_words(self) -> bool:
        """Whether it holds one text or name a row."""
        return bool(self.sample) and not self.is_word_lists and not self.is_numbers

    @property
    def is_scalars(self) -> bool:
        return self.shapes <= {()} and not self.listed

    @property
    def is_integers(self) -> bool:
        return self.is_numbers and self.is_scalars and self.whole and not (self.not_dense or self.unit)

    @property
    def distinct_share(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @property
    def words_a_row(self) -> float:
        return self.sample_words / len(self.sample)

    @property
    def unspaced_a_row(self) -> float:
        return self.sample_unspaced / len(self.sample)

    @functools.cached_property
    def separator(self) -> str | None:
        """What stands between the items of its cells, if they are lists of far fewer values."""
        cells = "".join(self.counts) if self.is_words else ""
        for separator in (mark for mark in "|;," if mark in cells):
            lists = [[item.strip() for item in cell.split(separator)] for cell in self.counts]
            items, several = {item for row in lists for item in row}, [row for row in lists if len(row) > 1]
            alone = {row[0] for row in lists if len(row) == 1}
            # In `Paris, Texas` each place has values of its own, and in a list any value can stand anywhere.
            anywhere = {item for row in several for item in row[1:]} & (alone | {row[0] for row in several})
            short = sum(len(item.split()) for item in items) <= 3 * len(items)
            are_few = len(items) <= len(lists) + 20 * (separator == "|")
            if several and short and are_few and 4 * len(anywhere) >= len(items):
                return separator
        return None

    @functools.cached_property
    def shares_words(self) -> bool:
        """Whether it has many values, of which most share a word with some others, as job titles do."""
        if not 2 * FEW_ROWS < len(self.counts) <= DISTINCT:
            return False
        values = [set(re.findall(r"[^\W\d_]{3,}", value.lower())) for value in self.counts]
        uses = collections.Counter(word for words in values for word in words)
        telling = {word for word, count in uses.items() if 1 < count <= len(values) / 2}
        return 2 * sum(not telling.isdisjoint(words) for words in values) > len(values)

    @property
    def length(self) -> float:
        """About how many words a row has, in any script."""
        return max(self.words_a_row, self.unspaced_a_row / 2)

    def is_named(self, pattern: str) -> bool:
        return _is_named(self.name, pattern)

    @property
    def is_nameless(self) -> bool:
        return bool(re.fullmatch(r"column_\d+", self.name))

    @property
    def is_leading(self) -> bool:
        return self.name in ("column_1", "column_2")

    def as_id(self) -> Proposal:
        return Proposal(f"it looks like an id: {self.distinct_share:.0%} of its values differ.", keep=True)
