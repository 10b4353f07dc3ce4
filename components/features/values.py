"""How the kinds that give ids for values read their cells, and what the report says of those values."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow.compute as pc

from sparsefx.components.columns.categories import are_lists, as_lists, flattened, is_listed, spell
from sparsefx.components.columns.column import Column
from sparsefx.schemas.layouts import CategoryLayout, Spelling
from sparsefx.schemas.profiles.values import ValuesProfile
from sparsefx.schemas.record import from_json, record

from .base import Scan
from .context import Context
from .spellings import are_numerals, one_spelling_each
from .statistics import Frequencies

INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
"""Only integers that are spelled the one way, so that `007` and `7` stay apart."""


@record
class CategoryScan(Scan):
    listed: bool
    integers: bool
    numerals: bool
    filled: bool
    lists: "CategoryScan | None" = None
    """Of text whose cells are all lists, its scan as those."""

    @classmethod
    def of(cls, column: Column) -> "CategoryScan":
        values = spell(flattened(column)[0]).drop_null().unique()
        integers = pc.all(pc.match_substring_regex(values, INTEGER), min_count=0).as_py()
        scan = cls(
            listed=is_listed(column),
            integers=integers,
            numerals=integers or are_numerals(values),
            filled=len(values) > 0,
        )
        return (
            dataclasses.replace(scan, lists=cls.of(lists))
            if are_lists(column) and is_listed(lists := as_lists(column))
            else scan
        )


def _by_number(ids: np.ndarray) -> list[str]:
    return [f"id {i}" for i in ids]


def profile_values(
    found: Frequencies,
    reference: Frequencies,
    spell: Callable[[np.ndarray], list[str]] = _by_number,
) -> ValuesProfile:
    top = reference.commonest(200)
    return ValuesProfile(
        values=list(zip(spell(top), found.rows_of(top).tolist(), strict=True)),
        distinct=len(found.columns),
        unseen=int(found.rows[~np.isin(found.columns, reference.columns)].sum()),
        singles=int((found.rows == 1).sum()),
    )


def in_order(values: Iterable[str], spelling: Spelling) -> list[str]:
    return sorted(values, key=int if spelling.integers else None)


def known_values(context: Context) -> list[str]:
    """Those that have an id in the result that a run extends."""
    if not context.earlier:
        return []
    unseen_at = from_json(CategoryLayout, context.earlier.layout).unseen_at
    return [value for id, value in enumerate(context.earlier.terms) if value and id != unseen_at]


def new_values(values: list[str], known: list[str], where: str) -> list[str]:
    """Those that are not `known`, in any spelling, and each in one spelling."""
    taken = set(known)
    both = known + [value for value in values if value not in taken]
    return [value for value in one_spelling_each(both, where) if value not in taken]
