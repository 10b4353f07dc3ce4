"""From what a column holds to its feature, or to the reason for leaving it out."""

import itertools
import re
from typing import Any, NamedTuple

from .scanning import DISTINCT, Survey

FEW_ROWS = 20
"""Below this, that all values differ says nothing."""

IMAGE_SIDE = 64
"""Transformed images are stored as floats, so they start small."""

_ID_NAME = r"(^|_)(id|uuid|guid|idx|index|key)$|^unnamed_\d+$|^index_level_\d+$"
_CODE_NAME = r"(^|_)(id|zip|zipcode|postcode|code|type|class|category)$"
_AMOUNT_NAME = r"(^|_)(n|num|number|count|total|age|length|size|days|years|price|amount|score|rating)(_|$)"
_UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_DATE = r"\s*(\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4})([T ]\d\d?:\d\d.*)?\s*$"


class Choice(NamedTuple):
    reason: str
    options: dict[str, Any] | None = None
    """The feature, without its `column`; or None, where the column is left out."""


def choose(column: Survey) -> Choice:
    if column.unusable:
        return Choice(column.unusable)
    if not column.filled:
        return Choice("it is empty in every row.")
    if column.sparse:
        return Choice(
            "Rows of a sparse matrix. If they are counts, try `weighting: tfidf`.", {"kind": "sparse"}
        )
    if column.image:
        shrink = max(max(column.image) / IMAGE_SIDE, 1)
        shape = [max(round(side / shrink), 1) for side in column.image]
        reason = f"Images, all resized to this shape. The first is {column.image[0]} × {column.image[1]}."
        return Choice(reason, {"kind": "image", "shape": [*shape, 3]})
    if not column.filled_in_train:
        return Choice("it is empty in every row of train.")
    if column.listed and column.holds_words and column.sample:
        return Choice("Lists of values, which become a multi-hot row.", {"kind": "category"})
    if len(column.counts) == 1 and column.filled == column.rows and column.rows > 1:
        return Choice("it is constant, so a model can learn nothing from it.")
    if _most(column, _DATE):
        return Choice("it holds dates. Derive numbers from them first, such as an age in days.")
    if column.numbers and column.numbers >= 4 * column.others:
        return _for_numbers(column)
    return _for_words(column)


def _most(column: Survey, pattern: str) -> bool:
    return sum(bool(re.match(pattern, cell)) for cell in column.sample) > 0.8 * len(column.sample)


def _named(column: Survey, pattern: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", column.name)
    return bool(re.search(pattern, "_".join(words).lower()))


def _distinct_share(column: Survey) -> float:
    return len(column.counts) / max(column.counts.total(), 1)


def _values(column: Survey) -> str:
    count = len(column.counts)
    return f"Over {DISTINCT:,} values" if count > DISTINCT else f"{count:,} value{'s' * (count != 1)}"


def _as_id(column: Survey) -> Choice:
    return Choice(f"it looks like an id: {_distinct_share(column):.0%} of its values differ.")


def _for_numbers(column: Survey) -> Choice:
    plain = column.shapes <= {()} and not column.listed
    if plain and column.whole and not column.not_dense:
        if column.name == "qid":
            return Choice("it groups rows. With `split`, `split_by: qid` keeps each group in one split.")
        counts_up = column.filled >= FEW_ROWS and column.high - column.low < 1.1 * column.filled
        if _distinct_share(column) > 0.9 and (_named(column, _ID_NAME) or counts_up):
            return _as_id(column)
        if _named(column, _CODE_NAME) or any(re.match(r"0\d", cell) for cell in column.sample):
            return _as_category(column, "They are digits, but read as codes. For amounts, use `kind: dense`.")
        if _is_jagged(column) and not _named(column, _AMOUNT_NAME):
            return _as_category(
                column, "Their frequencies jump about, as codes' do. For amounts, use `kind: dense`."
            )
    if column.not_dense:
        ids = " Lists of word ids take `kind: text` with `index`." * ("length" in column.not_dense)
        return Choice(column.not_dense + ids)
    span = f"from {column.low:,.6g} to {column.high:,.6g}"
    options: dict[str, Any] = {"kind": "dense", "scale": "z_score"}
    if column.whole and column.low >= 0 and column.high <= 1:
        reason, options = "Zeros and ones, which need no scaling.", {"kind": "dense"}
    elif plain:
        reason = f"Numbers {span}, scaled to mean 0 and deviation 1."
    else:
        reason = f"Arrays of shape {list(min(column.shapes))}, {span}. Each element is scaled."
    if column.gaps:
        options["missing"], fill = ("mean", "the mean") if column.numbers_in_train else (0, "0")
        reason += f" Cells that are empty or no number get {fill}; the first is at {column.gaps}."
    return Choice(reason, options)


def _is_jagged(column: Survey) -> bool:
    """Whether small integers have several steep rises and falls in frequency, which amounts seldom do."""
    if column.low not in (0, 1) or column.high > 200:
        return False
    counts = [column.counts[str(value)] for value in range(int(column.low), int(column.high) + 1)]
    steps = list(itertools.pairwise(counts))
    rises, falls = sum(b > 3 * a + 30 for a, b in steps), sum(a > 3 * b + 30 for a, b in steps)
    return all(counts) and rises >= 2 and falls >= 2


def _for_words(column: Survey) -> Choice:
    if not column.sample:
        return Choice("it holds neither lists of words nor arrays of numbers.")
    words = sum(len(cell.split()) for cell in column.sample) / len(column.sample)
    unspaced = sum(len(re.findall(_UNSPACED, cell)) for cell in column.sample) / len(column.sample)
    length = max(words, unspaced / 2)
    varied = _distinct_share(column) > 0.5 or len(column.counts) > (50 if length >= 4 else 1000)
    if _named(column, _ID_NAME) and _distinct_share(column) > 0.9 and length < 3:
        return _as_id(column)
    if not column.has_terms or not (
        length >= 8 or (length >= 1.5 and varied) or (length >= 3 and _named(column, "text"))
    ):
        return _as_category(column)
    text = {"kind": "text", "weighting": "tfidf"}
    if unspaced > words:
        reason = "Text without spaces between words, so its terms are characters and pairs of them."
        return Choice(reason, text | {"analyzer": "char", "ngram_range": [1, 2]})
    reason = f"Text, of about {words:,.0f} words a row. Also try `ngram_range: [1, 2]` with `min_df: 2`."
    return Choice(reason, text)


def _as_category(column: Survey, why: str = "") -> Choice:
    if column.filled >= FEW_ROWS and _distinct_share(column) > 0.9:
        return _as_id(column)
    return Choice(f"{_values(column)}, each of which gets an id. {why}".strip(), {"kind": "category"})
