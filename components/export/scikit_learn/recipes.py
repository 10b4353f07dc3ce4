"""A fitted ColumnTransformer as the features of a config. Its ops become the options of each column."""

import bisect
import copy
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from sparsefx.components.columns.arrays import is_missing
from sparsefx.components.columns.gaps import PANDAS_GAPS
from sparsefx.components.config.names import check_name, free_name, plain_name
from sparsefx.components.features.category import spelled
from sparsefx.components.ops import Affine, Bucketize, Clip, Weigh
from sparsefx.components.text.vectorizer import Vectorizer, fitted_options
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings, quote

from . import structures
from .converters import converters
from .place import Codes, Hot, Place, refuse


def features_of(transformer: Any) -> dict[str, dict[str, Any]]:
    root = Place(converters(as_features=True), transformer, goal="become features")
    if hasattr(transformer, "predict"):
        root.refuse("it ends in a model.", "Pass the steps before that, as in `pipeline[:-1]`.")
    first = next(structures.steps_in(root), root)
    if not hasattr(first.estimator, "feature_names_in_"):
        first.refuse(
            "it knows no names of columns.", "Fit a ColumnTransformer on a DataFrame, and pass that."
        )
    features: dict[str, dict[str, Any]] = {}
    taken: set[str] = set()
    for item in root.convert(Recipes([Open(name) for name in first.estimator.feature_names_in_])).items:
        if isinstance(item, Open) and isinstance(item.fill, str):
            raise SparsefxValueError(
                f"column {quote(item.column)} is filled with text, and not encoded.\n  Add a OneHotEncoder."
            )
        name = _name(item.column, taken)
        features[name] = item.options | ({} if name == item.column else {"column": item.column})
    return features


def _name(column: str, taken: set[str]) -> str:
    """A feature's name: the column's own, if that is valid and free. It is added to `taken`."""
    try:
        return free_name(check_name(column), taken)
    except ValueError:
        return free_name(plain_name(column), taken)


@dataclasses.dataclass(frozen=True)
class Open:
    """A column that later steps can still fill, scale or encode. Its numbers are in its own units."""

    column: str
    fill: Any = None
    center: float = 0.0
    spread: float = 1.0
    clip: tuple[float, float] | None = None

    @property
    def is_scaled(self) -> bool:
        return (self.center, self.spread, self.clip) != (0, 1, None)

    def unscaled(self, value: Any) -> float:
        return float(value * self.spread + self.center)

    def scaled(self, center: float, spread: float, clip: Clip | None) -> Self:
        if not np.isfinite([center, spread]).all():
            refuse(f"column {quote(self.column)} had no number.", "Leave it out, and fit again.")
        scaled = dataclasses.replace(self, center=self.unscaled(center), spread=float(self.spread * spread))
        if clip is None:
            return scaled
        ends = scaled.unscaled(clip.low), scaled.unscaled(clip.high)
        low, high = np.clip(self.clip or (-np.inf, np.inf), *ends).tolist()
        return dataclasses.replace(scaled, clip=(low, high))

    def filled(self, fill: Any) -> Self:
        if self.fill is not None or is_missing(fill):
            return self
        fill = self.unscaled(fill) if self.is_scaled else fill
        if self.clip and not self.clip[0] <= fill <= self.clip[1]:
            refuse("its fill lies outside what a scaler before it clips to.", "Put it before the scaler.")
        return dataclasses.replace(self, fill=fill)

    @property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"kind": "dense"}
        if self.fill is not None:
            options["missing"] = float(self.fill)
        if self.clip:
            options["clip"] = list(self.clip)
        return options | ({"center": self.center, "spread": self.spread} if self.is_scaled else {})


@dataclasses.dataclass(frozen=True)
class Closed:
    """A finished feature."""

    column: str
    options: dict[str, Any]
    by: str
    """The step that made it."""


@dataclasses.dataclass(frozen=True)
class Recipes:
    """What flows between the steps in place of a `Table`: for each column, what was done to it so far."""

    items: Sequence[Open | Closed]
    is_float32 = False

    @classmethod
    def stand_in(cls, width: int) -> Self:
        return cls([Open(f"x{position}") for position in range(width)])

    @property
    def width(self) -> int:
        return len(self.items)

    @classmethod
    def joined(cls, parts: Sequence["Recipes"]) -> Self:
        return cls([item for part in parts for item in part.items])

    def _open(self, *, scaled: bool = True) -> list[Open]:
        for item in self.items:
            if isinstance(item, Closed) or (item.is_scaled and not scaled):
                before = item.by if isinstance(item, Closed) else "a scaler"
                fix = "Leave out one of them, and fit again. `export_model` takes both."
                refuse(f"it follows {before}, and no kind of feature does both.", fix)
        return [item for item in self.items if isinstance(item, Open)]

    def take(self, positions: Iterable[int]) -> "Recipes":
        return Recipes(list(map(self._open().__getitem__, positions)))

    def stored(self, as_sparse: bool) -> "Recipes":
        return self

    def weighted(self, weight: float) -> "Recipes":
        if weight != 1 and (weight <= 0 or not all(isinstance(item, Open) for item in self.items)):
            refuse("only a `dense` feature takes a weight, above 0.", "Leave out `transformer_weights`.")
        return self if weight == 1 else self.scaled(Affine(factor=weight))

    def scaled(self, affine: Affine, clip: Clip | None = None) -> "Recipes":
        center, spread, factor, offset = (
            np.broadcast_to(neutral if given is None else given, len(self._open()))
            for given, neutral in zip(vars(affine).values(), (0, 1, 1, 0), strict=True)
        )
        lines = zip(self._open(), center - offset * spread / factor, spread / factor, strict=True)
        return Recipes([column.scaled(shift, scale, clip) for column, shift, scale in lines])

    def filled(self, fills: np.ndarray, missing: Any, place: Place) -> "Recipes":
        if not is_missing(missing):
            problem = f"it fills {quote(missing)}, and a feature fills empty cells."
            refuse(problem, "Empty those cells, and fit again.")
        return Recipes([column.filled(fill) for column, fill in zip(self._open(), fills, strict=True)])

    def flags(self, fills: np.ndarray, missing: Any, place: Place) -> "Recipes":
        if any(isinstance(fill, str) for fill in fills):
            refuse("it flags the gaps of a column of text.", "Turn off `add_indicator`, and fit again.")
        # All numbers get the id 0, and a missing one the next.
        options = {"kind": "bucket", "boundaries": [], "output": "number"}
        return Recipes([Closed(column.column, options, str(place)) for column in self._open()])

    def bucketized(self, by_column: Sequence[Bucketize], hot: Hot | None, place: Place) -> "Recipes":
        results, output = [], "one_hot" if hot else "number"
        for column, op in zip(self._open(scaled=False), by_column, strict=True):
            boundaries, fill = [_boundary(float(edge)) for edge in op.boundaries], column.fill
            missing: Any = "error"
            if fill is not None:
                # A fill that lies on an edge must move with it.
                missing = max([float(fill), *boundaries[: bisect.bisect_right(op.boundaries, fill)]])
            options = {"kind": "bucket", "boundaries": boundaries, "missing": missing, "output": output}
            results.append(Closed(column.column, options, str(place)))
        return Recipes(results)

    def encoded(self, all_codes: Sequence[Codes], hot: Hot | None, place: Place) -> "Recipes":
        results, output = [], "one_hot" if hot else "number"
        for column, codes in zip(self._open(scaled=False), all_codes, strict=True):
            pairs = zip(codes.categories, codes.outputs, strict=True)
            ids = {spelled(value): id for value, id in pairs if not is_missing(value) and value != ""}
            if (gap := codes.gap(f"column {quote(column.column)}")) is not None:
                empty = codes.outputs[gap]
            else:
                empty = None if column.fill is None else ids.get(spelled(column.fill))
            ids |= {value: empty for value in ("", *PANDAS_GAPS) if value not in ids and empty is not None}
            # A column whose only category is dropped gives nothing.
            if not hot or max(ids.values()) >= 0:
                options = {
                    "kind": "category",
                    **_category_options(ids, codes.unknown, column),
                    "output": output,
                }
                results.append(Closed(column.column, options, str(place)))
        return Recipes(results)

    def vectorized(self, vectorizer: Vectorizer, place: Place, signed: bool = False) -> "Recipes":
        if signed:
            refuse("a feature's counts have no signs.", "Set `alternate_sign=False`.")
        (column,) = self._open()
        if column.fill is not None:
            refuse("it follows an imputer.", "Leave that out: an empty cell is an empty text.")
        options = {"kind": "text", "vectorizer": copy.copy(vectorizer)}
        return Recipes([Closed(column.column, options, str(place))])

    def weighed(self, weigh: Weigh, place: Place) -> "Recipes":
        text = self.items[0]
        counts = text.options.get("vectorizer") if self.width == 1 else None
        if counts is None or fitted_options(counts).weighting != "count":
            refuse("it does not get the plain counts of one vectorizer.", "Use a TfidfVectorizer.")
        unpruned = {"min_df": 1, "max_df": 1.0, "max_features": None}
        options = counts.get_params() | unpruned | weigh.options.to_dict()
        options["vocabulary"] = None if counts.hash_buckets else counts.get_feature_names_out()
        with collecting_warnings():  # The run itself says if it takes the slower path.
            weighted = Vectorizer(**options | {"use_idf": weigh.idf is not None, "idf": weigh.idf}).fit([])
        return Recipes([Closed(text.column, text.options | {"vectorizer": weighted}, str(place))])


def _boundary(edge: float) -> float:
    """Fractions are compared as float32, in which the edge 0.30000000000000004 must stay above 0.3."""
    rounded = np.float32(edge)
    is_a_hair_above = 0 < edge - float(str(rounded)) < 1e-12 * abs(edge) and abs(edge) < 1 << 24
    return float(np.nextafter(rounded, np.float32(np.inf))) if is_a_hair_above else edge


def _category_options(ids: dict[str, float], unseen: float | None, column: Open) -> dict[str, Any]:
    """`unseen` is what an unknown value gets, and None for an error."""
    options: dict[str, Any] = {}
    if unseen is None or not unseen >= 0:
        options["unseen"] = "error" if unseen is None else "ignore"
    listed = ids if options else {value: id for value, id in ids.items() if id != unseen}
    count = len(taken := set(listed.values()) - {-1})
    if taken != set(range(count)) or unseen not in (None, -1, count) or (not count and (listed or options)):
        refuse(
            f"its numbers for column {quote(column.column)} do not count up from 0.",
            "Set `unknown_value` and `encoded_missing_value` to -1, and fit again.",
        )
    if not listed:
        return {"max_categories": 1}
    is_list = list(listed.values()) == list(range(count))
    mapping = {value: None if id < 0 else int(id) for value, id in listed.items()}
    options = ({"empty": "own"} if "" in listed else {}) | options
    return {"vocabulary": list(listed) if is_list else mapping} | options
