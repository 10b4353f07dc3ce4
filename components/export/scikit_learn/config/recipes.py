"""What flows between the steps on the way to a config: for each column, what was done to it so far."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

from sparsefx.components.export.scikit_learn.place import Place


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

    def unscaled(self, value: float) -> float:
        return float(value * self.spread + self.center)

    def scaled(self, center: float, spread: float) -> Self:
        return dataclasses.replace(self, center=self.unscaled(center), spread=float(self.spread * spread))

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
    items: Sequence[Open | Closed]

    @property
    def width(self) -> int:
        return len(self.items)

    def take(self, positions: Iterable[int]) -> "Recipes":
        return Recipes([self.items[at] for at in positions])

    def open(self, place: Place, *, scaled: bool = True) -> list[Open]:
        columns = []
        for item in self.items:
            if isinstance(item, Closed) or (item.is_scaled and not scaled):
                before = item.by if isinstance(item, Closed) else "a scaler"
                place.refuse(
                    f"it follows {before}, and no kind of feature does both.",
                    "Leave out one of them, and fit again. `export_model` takes both.",
                )
            columns.append(item)
        return columns
