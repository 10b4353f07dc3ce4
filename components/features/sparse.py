"""The `sparse` kind: rows of a matrix that has its columns already."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
import scipy.sparse

from sparsefx.components.columns.arrays import row_of
from sparsefx.components.columns.cells import entries_in
from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Chain
from sparsefx.components.records.values import Refuse, count_inexact, storable
from sparsefx.components.text.options import WeightOptions
from sparsefx.schemas.errors import SparsefxValueError, warn
from sparsefx.schemas.layouts import ColumnType, SparseLayout
from sparsefx.schemas.profiles.matrices import MatrixProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Feature, Fitted, Scan
from .context import Context, Inputs, Rows, refuse_change
from .recognition import ColumnSummary, Proposal
from .weighting import MatrixStatistics, check_counts, measure, weighting


@record
class SparseScan(Scan):
    path: str
    width: int | None
    """The width that the file states."""
    base_unknown: bool
    from_zero: bool
    last: int
    """The highest index, as it is written."""


class Sparse(Feature):
    """A row of a sparse matrix."""

    kind: Literal["sparse"] = "sparse"
    weights: WeightOptions = pydantic.Field(default_factory=WeightOptions)
    width: Annotated[int, pydantic.Field(ge=1, lt=2**63)] | None = None
    """The number of columns. It defaults to what the files state, or else to what they use."""

    scan_type: ClassVar = SparseScan

    def raw(self) -> Self:
        return self.without("weights")

    def id_options(self) -> dict[str, Any]:
        return {"kind": self.kind}

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        reason = "Rows of a sparse matrix. If they are counts, try `weighting: tfidf`."
        return Proposal(reason, {"kind": "sparse"}) if column.sparse else None

    def inputs(self, layout: Any = None) -> Inputs:
        return Inputs({self.column: ColumnType(kind="sparse")})

    def scan(self, rows: Rows) -> SparseScan:
        indptr, indices, values, width = entries_in(column := rows.column)
        storable(values, column.reject, indptr)
        return SparseScan(
            path=column.source,
            width=width and int(width),
            base_unknown=column.base_unknown,
            from_zero=column.base_unknown and bool((indices == 0).any()),
            last=int(indices.max(initial=-1)),
        )

    def fit(self, scans: Sequence[SparseScan], context: Context) -> SparseLayout:
        base = int(any(scan.base_unknown for scan in scans) and not any(scan.from_zero for scan in scans))
        earlier = context.earlier and from_json(SparseLayout, context.earlier.layout)
        base = earlier.index_base if earlier else base
        stated = {scan.width: scan.path for scan in scans if scan.width}
        if len(stated) > 1 and self.width is None:
            (first, first_path), (other, other_path), *_ = stated.items()
            raise SparsefxValueError(
                f"{context.where}: {first_path} has {first:,} columns and {other_path} has {other:,}.\n"
                "  Make both with one fitted vectorizer. If their columns do agree, set `width`."
            )
        used = max(scan.last + 1 - base * scan.base_unknown for scan in scans)
        width = self.width or next(iter(stated), max(used, earlier.width if earlier else 0))
        if earlier and (width < earlier.width or (stated and not self.width and width != earlier.width)):
            refuse_change(context.where, f"it had {earlier.width:,} columns, and has {width:,}")
        if width < 1:
            raise SparsefxValueError(
                f"{context.where}: no row has an entry.\n  Check the column, or set `width`."
            )
        return SparseLayout(shape=[width], dtype="float32", sparse=True, index_base=base)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedSparse]":
        return FittedSparse


@dataclasses.dataclass(frozen=True)
class SparseStatistics(MatrixStatistics):
    inexact: int


class FittedSparse(Fitted[Sparse, SparseLayout, SparseStatistics]):
    layout_type, statistics_type, profile_type = SparseLayout, SparseStatistics, MatrixProfile

    def encode(self, rows: Rows) -> tuple[Any, SparseStatistics]:
        column, width, where = rows.column, self.layout.width, self.context.where
        indptr, written, values, stated = entries_in(column)
        if stated and stated != width and self.feature.width is None:
            problem = f"has {stated:,} columns, and {where} was fitted on {width:,}."
            column.fail(0, problem, "Make it with the vectorizer that made the training data.")
        base = self.layout.index_base * column.base_unknown
        indices = written - base
        if (outside := np.flatnonzero((indices < 0) | (indices >= width))).size:
            problem = f"has the index {written[outside[0]]}, outside {base} to {width - 1 + base}."
            fix = f"Check the `width` of {where}, and `zero_based` under `read`."
            column.fail(row_of(indptr, outside[0]), problem, fix)
        stored = values.astype(np.float32)
        matrix = scipy.sparse.csr_array((stored, indices, indptr), shape=(len(column), width))
        if not stored.all():
            matrix = matrix.copy()
            matrix.eliminate_zeros()
        return matrix, SparseStatistics(*measure(matrix), count_inexact(values))

    def profile(
        self, measured: SparseStatistics, reference: SparseStatistics, is_train: bool
    ) -> MatrixProfile:
        if measured.inexact:
            warn(
                f"{self.context.where}: integers above 2^24 lose digits in float32. "
                "Scale them down first, or keep them in a dense feature with `dtype: int64`."
            )
        return measured.profile(reference)

    def check(self, raw: Tensor, refuse: Refuse) -> None:
        check_counts(self.feature.weights, raw, refuse)

    def transform(self, train: SparseStatistics) -> Chain:
        return weighting(self.feature.weights, self.layout.width, train, self.context.where)
