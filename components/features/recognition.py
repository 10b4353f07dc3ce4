"""What `init` learns about a column, from which each kind tells whether the column is one of its own."""

import collections
import dataclasses
import functools
import itertools
import re
from typing import Any, NamedTuple

import numpy as np

DISTINCT = 20_000
"""The most distinct values that are counted of one column."""

FEW_ROWS = 20
"""Below this, that all values differ says nothing."""

ID_NAME = r"(^|_)(id|uuid|guid|idx|index|key)$|^unnamed_\d+$|^index_level_\d+$"
_CODE_NAME = r"(^|_)(id|zip|zipcode|postcode|code|type|class|category)$"
_AMOUNT_NAME = r"(^|_)(n|num|number|count|total|age|length|size|days|years|price|amount|score|rating)(_|$)"
UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
"""The scripts that put no spaces between words."""


class Proposal(NamedTuple):
    reason: str
    options: dict[str, Any] | None = None
    """The feature, without its `column`; or None, where the column is left out."""
    keep: bool = False
    """Whether a column that is no feature goes under `keep`."""


@dataclasses.dataclass
class ColumnSummary:
    """What one column holds."""

    name: str
    rows: int = 0
    filled: int = 0
    filled_in_train: int = 0
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The rows of each value, until there are more than `DISTINCT` values."""
    sample: list[str] = dataclasses.field(default_factory=list)
    """Cells from all over the column, cut short."""
    sample_words: int = 0
    sample_unspaced: int = 0
    """What those cells hold in their whole length: words, and characters of scripts without spaces."""
    listed: bool = False
    holds_words: bool = False
    """Its type is text, or lists of text."""
    sparse: bool = False
    image: tuple[int, int] | None = None
    """The height and width of its first image."""
    has_terms: bool = False
    """A row of `train` has something that the default tokenizer keeps."""
    numbers: int = 0
    numbers_in_train: int = 0
    others: int = 0
    """The cells that are neither numbers nor a usual way to write a missing one."""
    gaps: str | None = None
    """Where the first missing number is."""
    shapes: set[tuple[int, ...]] = dataclasses.field(default_factory=set)
    whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    unusable: str | None = None
    """Why no feature can read it."""
    not_dense: str | None = None
    """Why a dense feature cannot."""
    time_formats: list[str | None] = dataclasses.field(default_factory=list)
    """Those that fit all of its times. None is ISO 8601."""
    times: int = 0
    all_midnight: bool = True

    @property
    def is_word_lists(self) -> bool:
        return self.listed and self.holds_words and bool(self.sample)

    @property
    def is_numbers(self) -> bool:
        return not self.is_word_lists and self.numbers > 0 and self.numbers >= 4 * self.others

    @property
    def is_words(self) -> bool:
        """One text or name a row."""
        return bool(self.sample) and not self.is_word_lists and not self.is_numbers

    @property
    def is_scalars(self) -> bool:
        return self.shapes <= {()} and not self.listed

    @property
    def is_integers(self) -> bool:
        return self.is_numbers and self.is_scalars and self.whole and not self.not_dense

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
        for separator in "|;," if self.is_words else "":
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

    @property
    def length(self) -> float:
        """A row's words, in any script."""
        return max(self.words_a_row, self.unspaced_a_row / 2)

    def is_named(self, pattern: str) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", self.name)
        return bool(re.search(pattern, "_".join(words).lower()))

    def why_codes(self) -> str | None:
        """Why its integers seem to be codes, and not amounts."""
        if not self.is_integers:
            return None
        if self.is_named(_CODE_NAME) or any(re.match(r"0\d", cell) for cell in self.sample):
            return "They are digits, but read as codes."
        if self._is_jagged() and not self.is_named(_AMOUNT_NAME):
            return "Their frequencies jump about, as codes' do."
        return None

    def as_id(self) -> Proposal:
        return Proposal(f"it looks like an id: {self.distinct_share:.0%} of its values differ.", keep=True)

    def _is_jagged(self) -> bool:
        """Whether small integers have several steep rises and falls in frequency, which amounts seldom do."""
        if self.low not in (0, 1) or self.high > 200:
            return False
        counts = [self.counts[str(value)] for value in range(int(self.low), int(self.high) + 1)]
        steps = list(itertools.pairwise(counts))
        rises, falls = sum(b > 3 * a + 30 for a, b in steps), sum(a > 3 * b + 30 for a, b in steps)
        return all(counts) and rises >= 2 and falls >= 2
