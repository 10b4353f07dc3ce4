"""From what the columns hold to their features, or to the reasons for leaving them out, and to the split."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.types import are_dates
from sparsefx.components.features import KINDS
from sparsefx.components.features.codes import why_codes
from sparsefx.components.features.giveaways import determines, explained, relation
from sparsefx.components.features.label import NUMBERED_CLASSES
from sparsefx.components.features.recognition import DISTINCT, FEW_ROWS, ID_NAME, ColumnSummary, Proposal
from sparsefx.components.steps.example_gen.splitting import assign_splits
from sparsefx.schemas.errors import quote

from .columns import ColumnScanner
from .scanning import SHARES

Columns = Mapping[str, ColumnScanner]

_MANY_IDS, _TARGET_CLASSES, _RARE_ROWS = 1000, 10, 500


def choose_all(columns: Columns, label: str | None) -> dict[str, Proposal]:
    alone = {name: _choose(column) for name, column in columns.items() if name != label}
    if label is None:
        return alone
    chosen = {name: _beside_label(choice, columns[name], columns[label]) for name, choice in alone.items()}
    chosen = {name: _by_target(choice, columns[name], columns[label]) for name, choice in chosen.items()}
    if any(choice.options for choice in chosen.values()):
        return chosen
    return {
        name: choice.noting(f"No other column is a feature, but {chosen[name].reason}")
        if choice.options
        else choice
        for name, choice in alone.items()
    }


def _choose(column: ColumnScanner) -> Proposal:
    """The proposal of the first kind that has one, unless the column is of no use to any."""
    proposals = (proposal for kind in KINDS.values() if (proposal := kind.propose(column)))
    return _left_out(column) or next(
        proposals, Proposal("it holds neither lists of words nor arrays of numbers.")
    )


def _left_out(column: ColumnScanner) -> Proposal | None:
    if column.unusable or not column.filled:
        return Proposal(column.unusable or "it is empty in every row.")
    if column.sparse or column.image:
        return None
    if not column.filled_in_train:
        return Proposal("it is empty in every row of train.")
    if column.is_word_lists:
        return None
    if column.filled == column.rows > 1 and len(set(column.sample[:9])) == 1 and len(column.counts) == 1:
        return Proposal("it is constant, so a model can learn nothing from it.")
    if column.times:
        return None
    is_divided = (column.others or column.not_dense) and re.search(r"[-/., ]\d", "".join(column.sample))
    if is_divided and are_dates(pa.array(column.sample, pa.large_string())):
        example = f", such as {quote(column.no_time)}," if column.no_time else ""
        return Proposal(
            f"it holds dates, but many{example} fit no format. Mend them, and add it as a `datetime`."
        )
    if column.is_integers and column.name == "qid":
        return Proposal("it groups rows.", keep=True)
    return column.as_id() if _may_be_ids(column) and column.distinct_share > 0.9 else None


def _may_be_ids(column: ColumnScanner) -> bool:
    if column.is_integers:
        counts_up = column.filled >= FEW_ROWS and column.high - column.low < 1.1 * column.filled
        return counts_up or column.is_named(ID_NAME)
    return column.is_words and column.is_named(ID_NAME) and column.length < 3


def _beside_label(choice: Proposal, column: ColumnScanner, label: ColumnScanner) -> Proposal:
    if not (choice.options and column.cells and label.cells):
        return choice
    how = relation(column.cells, label.cells)
    if how in ("copy", "presence"):
        advice = "If it is known before the label is, add it."
        return Proposal(f"it gives the label away: {explained(how, quote(label.name))}. {advice}")
    if column.is_named(ID_NAME) and len(column.counts) >= FEW_ROWS and _has_one_label_a_value(column, label):
        return Proposal("it is an id, and the rows of one share their label.", keep=True)
    if how:
        return choice.noting(
            f"Leave it out unless it is known before the label is: {explained(how, quote(label.name))}."
        )
    return choice


def _by_target(choice: Proposal, column: ColumnScanner, label: ColumnScanner) -> Proposal:
    """Proposes `target` for very many ids, each of which would train an embedding on only a few rows."""
    is_category = choice.kind == "category" and not (column.listed or column.separator)
    if not is_category or len(column.counts) <= _MANY_IDS or column.distinct_share > 0.5:
        return choice
    if not (is_amount(label) or (is_classes(label) and len(label.counts) <= _TARGET_CLASSES)):
        return choice
    many = f"{min(len(column.counts), DISTINCT):,} values{' or more' * (len(column.counts) > DISTINCT)}"
    reason = f"{many}, each of which gets the label's mean in other rows. For ids, use `kind: category`."
    return choice._replace(reason=reason, options={"kind": "target"})


def is_amount(label: ColumnSummary) -> bool:
    """Whether a label is one number to regress on. Integers are classes if they are few, ids or codes."""
    if not (label.is_numbers and label.is_scalars) or label.not_dense or label.others:
        return False
    count = len(label.counts)
    are_ids = label.low in (0, 1) and label.high - label.low + 1 == count and count < NUMBERED_CLASSES
    return not label.is_integers or (count > FEW_ROWS and not are_ids and not why_codes(label))


def is_classes(label: ColumnSummary) -> bool:
    is_single = not (label.listed or label.sparse or label.separator) and label.is_scalars
    return is_single and not is_amount(label) and 1 < len(label.counts) < NUMBERED_CLASSES


def has_rare_class(label: ColumnSummary) -> bool:
    """Whether chance would decide how many rows of some class `eval` gets."""
    return is_classes(label) and min(label.counts.values()) < min(_RARE_ROWS, label.rows / 10)


def _has_one_label_a_value(column: ColumnScanner, label: ColumnScanner | None) -> bool:
    return bool(column.cells and label and label.cells and determines(column.cells.keys, label.cells.keys))


def choose_split(
    columns: Columns, choices: Mapping[str, Proposal], label: str | None
) -> tuple[str | None, str]:
    """The column whose equal values must stay on one side of the split, if any, and why."""
    for column, reason in _split_candidates(columns, choices, label):
        # One value that very many rows have, such as the empty text, can upset the shares.
        if column.cells and 0.08 < np.mean(assign_splits(column.hashes(), SHARES, 0)) < 0.4:
            return column.name, reason
    return None, ""


def _split_candidates(
    columns: Columns, choices: Mapping[str, Proposal], label: str | None
) -> Iterator[tuple[ColumnScanner, str]]:
    kinds = {name: choice.options["kind"] for name, choice in choices.items() if choice.options}
    labels = columns.get(label or "")
    # Short texts that each stand twice pass for a category.
    rare = [
        c for c in map(columns.__getitem__, kinds) if c.is_words and not c.times and c.distinct_share > 0.2
    ]
    repeated = {c.name for c in rare if len(c.counts) >= FEW_ROWS and _has_one_label_a_value(c, labels)}
    texts = [columns[name] for name in kinds if kinds[name] == "text" or name in repeated]
    ids = [columns[name] for name, choice in choices.items() if choice.keep]
    for text in sorted(texts, key=lambda column: (column.filled < column.rows, column.distinct_share)):
        # Beside other features, a text with few values is more like a category, which `eval` should share.
        is_spelled = (choices[text.name].options or {}).get("analyzer") == "char_wb"
        is_category = is_spelled and text.name not in repeated
        is_the_row = not is_category and (len(texts) == len(kinds) or text.distinct_share > 0.2)
        may_repeat = text.distinct_share < 1 or len(text.counts) > DISTINCT
        if may_repeat and (is_the_row or _has_one_label_a_value(text, labels)):
            yield text, "A text that stands several times stays in one split, or scores would be too good."
    for column in sorted(ids, key=lambda column: (column.distinct_share > 0.9, not column.is_named(ID_NAME))):
        # Where no id repeats, `stratify` does more good.
        is_needless = (
            column.distinct_share == 1
            and len(column.counts) <= DISTINCT
            and labels
            and has_rare_class(labels)
        )
        if column.filled == column.rows and not is_needless:
            yield column, "The rows of one id stay in one split, also when rows are added or sorted."
