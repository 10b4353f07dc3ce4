"""A label that names a column. Its data decides whether it is numbers, classes or a sparse row."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.text.options import CountOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from .base import Feature, Fitted, Layout, Tensors, form
from .category import Category, describe_ids, describe_values, flattened, in_order, is_listed, multi_hot
from .dense import Dense
from .image import Image
from .sparse import Sparse
from .statistics import Frequencies, Tally

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts


def as_label(name: str, feature: Feature | None) -> Feature:
    """What stores the label `name`: the feature of that name, if the config has one."""
    if isinstance(feature, Image):
        raise ValueError(f"label: {quote(name)} is an image, which cannot be a label.")
    if isinstance(feature, Category):
        return Classes(column=feature.column)
    return feature or Label(kind="label", column=name)


class Classes(Category):
    """Ids for the values of `train`, then for those that only other splits have."""

    def vocabularies(self) -> dict[str, CountOptions]:
        return {"train": CountOptions(), "all": CountOptions()}

    def count(self, batch: Batch, fitted: Fitted) -> "TermCounts":
        _refuse_empty(batch[self.column], fitted.layout["listed"])
        return super().count(batch, fitted)

    def fit(self, vocabularies: dict[str, pa.Array], fitted: Fitted) -> Layout:
        trained = in_order(vocabularies["train"].to_pylist(), fitted)
        others = in_order(list(set(vocabularies["all"].to_pylist()).difference(trained)), fitted)
        if others:
            shown = ", ".join(map(quote, others[:5])) + ", …" * (len(others) > 5)
            warn(
                f"label {quote(fitted.name)}: `train` has no row of {shown} ({len(others):,} in all), so a "
                "model cannot learn them. They get the last ids."
            )
        fitted.write_vocabulary(trained + others)
        size = len(trained) + len(others)
        layout = form([size], "float32", sparse=True) if fitted.layout["listed"] else form([], "int64")
        return layout | {"values": size}

    def encode(self, batch: Batch, counts: "TermCounts | None", fitted: Fitted) -> tuple[Any, Tally]:
        hot, tally = multi_hot(counts or self.count(batch, fitted), fitted)
        size = fitted.layout["values"]
        return hot[:, :size] if fitted.layout["listed"] else np.where(
            hot.indices < size, hot.indices, -1
        ), tally

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        if unknown := tally["frequencies"].rows_of(np.array([fitted.layout["values"]]))[0]:
            result = "are left out of their lists" if fitted.layout["listed"] else "become -1"
            message = f"label {quote(fitted.name)}: {unknown:,} rows have values that were not fitted. They "
            message += f"{result}."
            warn(message)
        return describe_ids(tally, train, fitted)

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        return raw


class Numbers(Dense):
    """Numbers as they are. A few small integers are most likely classes, and are counted as such."""

    def fix(self, fitted: Fitted) -> str:
        return "Give every row a number as its label, as the fitted data has."

    def encode(self, batch: Batch, counts: Any, fitted: Fitted) -> tuple[Any, Tally]:
        values, tally = super().encode(batch, counts, fitted)
        low, high = fitted.layout["range"]
        if values.dtype.kind == "i" and values.ndim == 1 and high - low < 1000 and abs(low) < 2**53:
            tally["frequencies"] = Frequencies.of(np.clip(values - int(low), -1, int(high - low) + 1) + 1)
        return values, tally

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        profile = super().describe(tally, train, fitted)
        if "frequencies" not in tally:
            return profile
        first = int(fitted.layout["range"][0]) - 1
        return profile | describe_values(tally, train, lambda ids: [str(i + first) for i in ids.tolist()])


class Label(Feature):
    """Surveys a column as each thing that it might be, and leaves the rest to the one that it is."""

    def _candidates(self, layout: Layout) -> dict[str, Feature]:
        whole: dict[str, Any] = {"dtype": "int64"} if layout.get("dtype") == "int64" else {}
        return {
            "sparse": Sparse(column=self.column),
            "numbers": Numbers(column=self.column, **whole),
            "classes": Classes(column=self.column),
        }

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        from sparsefx.components.columns.cells import number_type

        column, candidates = batch[self.column], self._candidates({})
        if column.is_sparse:
            return {"sparse": candidates["sparse"].survey(batch, fitted)}
        items, rows = flattened(column)
        _refuse_empty(column, is_listed(column))
        lengths = np.unique(np.bincount(rows, minlength=len(column))).tolist()
        numeric = is_listed(items) or number_type(items) is not None
        facts: dict[str, Any] = {"lengths": lengths, "listed": is_listed(column)}
        if numeric and len(lengths) == 1 and lengths != [0]:
            facts["numbers"] = candidates["numbers"].survey(batch, fitted)
        if not is_listed(items):
            facts["classes"] = candidates["classes"].survey(batch, fitted)
        return facts

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        one_length = len({(*f.get("lengths", ()), f.get("listed")) for f in facts}) == 1
        for form_name, candidate in self._candidates({}).items():
            if all(form_name in f for f in facts) and (one_length or form_name != "numbers"):
                return candidate.settle([f[form_name] for f in facts], fitted) | {"label": form_name}
        raise SparsefxValueError(
            f"label {quote(fitted.name)}: its rows differ in form between files.\n  Save them one way."
        )

    def resolved(self, layout: Layout) -> Feature:
        return self._candidates(layout)[layout["label"]] if layout else self


def _refuse_empty(column: Column, listed: bool) -> None:
    if listed:
        return
    values = column.values
    empty = pc.is_null(values, nan_is_null=True)
    if pa.types.is_large_string(values.type):
        empty = pc.or_kleene(empty, pc.or_(pc.equal(values, ""), pc.utf8_is_space(values)))
    for row in pc.indices_nonzero(empty)[:1]:
        column.fail(
            row.as_py(),
            "is empty, and it is the label.",
            "Give the row a label. In `apply`, the column can be left out.",
        )
