"""What a converter gets beside its estimator and its table, and what it gives."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import tensorflow as tf
from sklearn.exceptions import NotFittedError

from sparsefx.components.columns.arrays import is_missing
from sparsefx.schemas.errors import SparsefxValueError, quote

T = TypeVar("T")


def refuse(problem: str, fix: str) -> NoReturn:
    """Inside a converter. `Place.convert` adds the step to the message."""
    raise SparsefxValueError(f"{problem}\n  {fix}")


class Codes(NamedTuple):
    """What an encoder gives for one column. For one-hot rows, that is an id among the column's own, or -1."""

    categories: np.ndarray
    outputs: np.ndarray
    """The number that each category becomes."""
    unknown: float | None
    """What any other value gets, or None for an error."""
    are_text: bool

    def gap(self, name: str) -> int | None:
        """The position of the category that stands for an empty cell."""
        gaps = [
            position for position, value in enumerate(self.categories) if is_missing(value) or value == ""
        ]
        if len(np.unique(self.outputs[gaps])) > 1:
            spellings = " and ".join(repr(self.categories[position]) for position in gaps)
            problem = f"{name} has both {spellings}, which are one empty cell in a file or a request."
            refuse(problem, "Use one of them, and fit again.")
        return gaps[0] if gaps else None


class Hot(NamedTuple):
    """The one-hot rows that the ids of some columns become."""

    widths: Sequence[int]
    is_sparse: bool


@dataclasses.dataclass(frozen=True)
class Answers:
    """What a model's methods give. Those that it lacks are None."""

    predict: tf.Tensor
    """A regressor's numbers, a classifier's class ids, or truth values for several labels a row."""
    classes: np.ndarray | None = None
    predict_proba: tf.Tensor | None = None
    decision_function: tf.Tensor | None = None
    of_pairs: bool = False
    """Whether its scores are those of pairs of classes."""


Converter = Callable[[Any, Any, "Place"], Any]
"""Takes an estimator and a `Table`, and gives a `Table` or `Answers`. For a config, it maps `Recipes`."""


class Refusal(SparsefxValueError):
    """An error that names its steps already, and so is not wrapped again. It may list several obstacles."""

    @classmethod
    def of(cls, messages: Iterable[object]) -> "Refusal":
        obstacles = (obstacle for message in messages for obstacle in re.split(r"\n(?! )", str(message)))
        return cls("\n".join(dict.fromkeys(obstacles)))


def in_turn(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """The jobs' results. All are tried even if one is refused, so that the refusal lists every obstacle."""
    results, refusals = [], []
    for job in jobs:
        try:
            results.append(job())
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals:
        raise Refusal.of(refusals) from None
    return results


@dataclasses.dataclass
class Notes:
    """What the steps found out in one pass."""

    words: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    """By column of the request, the strings that steps were fitted to take as categories or as a mark."""
    unknown: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    """By column of the request, which rows hold only values that no step was fitted on."""
    row_bytes: int = 0
    """The memory that a row takes on its way through the steps."""
    forms: list[tuple[str, bool]] = dataclasses.field(default_factory=list)
    """Each step to which a sparse matrix means something else than a dense one, and whether it got one."""
    needs_dense: bool = False
    """Whether a step got a sparse matrix that it cannot have been fitted on."""
    after_float32: str | None = None
    """A step, if any, whose thresholds are training values that came from arithmetic in float32."""
    leaves: int = 0
    """How many of XGBoost's leaves the rows reached, outside a graph."""
    saw_gaps: bool = False
    """Whether XGBoost's nodes send gaps both ways, as they do only after a fit on data with gaps."""

    def step_with_other_form(self, other: "Notes") -> str | None:
        return next((step for step, is_sparse in self.forms if (step, is_sparse) not in other.forms), None)


@dataclasses.dataclass(frozen=True)
class Place:
    """Where an estimator stands in the pipeline."""

    converters: Mapping[type, Converter]
    estimator: Any
    path: tuple[str, ...] = ()
    is_last: bool = True
    """Whether no step follows, so that it predicts if it can."""
    notes: Notes = dataclasses.field(default_factory=Notes)
    goal: str = "be exported"

    def __str__(self) -> str:
        name = type(self.estimator).__name__
        return f"{name} at {quote('__'.join(self.path), 200)}" if self.path else name

    def _refusal(self, problem: str, fix: str) -> Refusal:
        return Refusal(f"{self} cannot {self.goal}: {problem}\n  {fix}")

    def refuse(self, problem: str, fix: str) -> NoReturn:
        raise self._refusal(problem, fix) from None

    def require(self, *checks: tuple[Any, str, str]) -> None:
        """Refuses with every check that fails. A check is what must be true, the problem, and the fix."""
        if failed := [self._refusal(problem, fix) for holds, problem, fix in checks if not holds]:
            raise Refusal.of(failed)

    def anew(self) -> "Place":
        return dataclasses.replace(self, notes=Notes())

    def inner(self, name: str, estimator: Any, *, is_last: bool = False) -> "Place":
        return dataclasses.replace(self, estimator=estimator, path=(*self.path, name), is_last=is_last)

    def converter(self) -> Converter:
        estimator_class = type(self.estimator)
        if estimator_class not in self.converters:
            if base := next(
                (base.__name__ for base in estimator_class.__mro__ if base in self.converters), None
            ):
                self.refuse(f"it is a subclass, which may differ from {base}.", f"Use {base} itself.")
            self.refuse(
                "it has no converter.", "Replace it with an estimator that docs/scikit-learn.md lists."
            )
        for name in vars(self.estimator):
            if callable(getattr(estimator_class, name, None)):
                self.refuse(f"its method `{name}` was replaced.", "Use it as its class defines it.")
        return self.converters[estimator_class]

    def convert(self, table: Any) -> Any:
        converter = self.converter()
        if not table.width:
            self.refuse("it gets no columns.", "Keep at least one in the steps before it.")
        try:
            result = converter(self.estimator, table, self)
        except Refusal:
            raise
        except SparsefxValueError as error:
            problem, _, fix = str(error).partition("\n  ")
            self.refuse(problem, fix or "Change that setting, and fit again.")
        except AttributeError as error:
            if not isinstance(error, NotFittedError) and not (error.name or "").endswith("_"):
                raise
            self.refuse_unfitted()
        if not self.is_last and isinstance(result, Answers | list):
            self.refuse("it is a model, and stands where a transformer must.", "Make it the last step.")
        return result

    def convert_after(self, earlier: Callable[[], Any], like: Any) -> Any:
        """Converts this step on the table that `earlier` gives, which has the class of `like`."""
        try:
            table = earlier()
        except Refusal as refusal:
            self.refuse_after(refusal, like)
        return self.convert(table)

    def refuse_after(self, earlier: Refusal, like: Any) -> NoReturn:
        """Raises an earlier refusal, with the obstacles added that this step shows on a stand-in table."""
        try:
            self.convert(like.stand_in(getattr(self.estimator, "n_features_in_", 1)))
        except Exception as error:  # Any other error is the stand-in's fault.
            earlier = Refusal.of([earlier, error]) if isinstance(error, Refusal) else earlier
        raise earlier from None

    def refuse_unfitted(self) -> NoReturn:
        self.refuse("it is not fitted.", "Call `fit` first. A search also needs `refit`.")
