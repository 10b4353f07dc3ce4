"""The `sparse` kind: rows of a matrix that has its columns already."""

from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from sparsefx.components.columns.column import Batch
from sparsefx.components.records.values import Refuse, count_inexact, row_of, storable
from sparsefx.schemas.errors import SparsefxValueError, warn

from .base import Fitted, Layout, form
from .statistics import Tally
from .weighting import Weighted, describe_matrix, tally_matrix


class Sparse(Weighted):
    """A row of a sparse matrix."""

    kind: Literal["sparse"] = "sparse"
    width: Annotated[int, pydantic.Field(ge=1, lt=2**63)] | None = None
    """The number of columns. It defaults to what the files state, or else to what they use."""

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        from sparsefx.components.columns.cells import as_entries

        column = batch[self.column]
        _, indices, _, width = as_entries(column)
        return {
            "path": column.path,
            "width": width and int(width),
            "base_unknown": column.base_unknown,
            "from_zero": column.base_unknown and bool((indices == 0).any()),
            "last": int(indices.max(initial=-1)),
        }

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        base = int(any(f["base_unknown"] for f in facts) and not any(f["from_zero"] for f in facts))
        stated = {f["width"]: f["path"] for f in facts if f["width"]}
        if len(stated) > 1 and self.width is None:
            (one, one_path), (other, other_path), *_ = stated.items()
            raise SparsefxValueError(
                f"{fitted.where}: {one_path} has {one:,} columns and {other_path} has {other:,}.\n"
                "  Make both with one fitted vectorizer. If their columns do agree, set `width`."
            )
        used = max(f["last"] + 1 - base * f["base_unknown"] for f in facts)
        width = self.width or next(iter(stated), used)
        if width < 1:
            raise SparsefxValueError(
                f"{fitted.where}: no row has an entry.\n  Check the column, or set `width`."
            )
        return form([width], "float32", sparse=True) | {"index_base": base}

    def encode(self, batch: Batch, counts: Any, fitted: Fitted) -> tuple[Any, Tally]:
        import scipy.sparse

        from sparsefx.components.columns.cells import as_entries

        column, (width,) = batch[self.column], fitted.layout["shape"]
        indptr, written, values, stated = as_entries(column)
        if stated and stated != width and self.width is None:
            problem = f"has {stated:,} columns, and {fitted.where} was fitted on {width:,}."
            column.fail(0, problem, "Make it with the vectorizer that made the training data.")
        base = fitted.layout["index_base"] * column.base_unknown
        indices = written - base
        if (outside := np.flatnonzero((indices < 0) | (indices >= width))).size:
            problem = f"has the index {written[outside[0]]}, outside {base} to {width - 1 + base}."
            fix = f"Check the `width` of {fitted.where}, and `zero_based` under `read`."
            column.fail(row_of(indptr, outside[0]), problem, fix)
        stored = storable(values, column.fail, indptr)
        matrix = scipy.sparse.csr_array((stored, indices, indptr), shape=(len(column), width))
        if not stored.all():
            matrix = matrix.copy()
            matrix.eliminate_zeros()
        return matrix, tally_matrix(matrix) | {"inexact": count_inexact(values)}

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        if tally["inexact"]:
            warn(
                f"{fitted.where}: integers above 2^24 lose digits in float32. "
                "Scale them down first, or keep them in a dense feature with `dtype: int64`."
            )
        return describe_matrix(tally, train)

    def check(self, raw: Any, refuse: Refuse) -> None:
        if self.sublinear_tf or self.weighting == "bm25":
            values = np.asarray(raw.values)
            for at in np.flatnonzero(values < 0)[:1]:
                problem = f"holds {values[at]:g}, and its weighting is for counts."
                refuse(
                    int(raw.indices[at, 0]), problem, "Remove negative values, or choose another weighting."
                )
