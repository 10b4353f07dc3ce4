"""The `split_at`, `join`, `episodes` and `means` sections of a config."""

import datetime
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
import pydantic

from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.columns.times import ParseTimes
from sparsefx.components.features.datetime import TimeFormat
from sparsefx.components.options import FilePath, Options
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import quote

Paths = FilePath | Annotated[list[FilePath], pydantic.Field(min_length=1)]
Positive = Annotated[int, pydantic.Field(ge=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**64)]
Bits = Annotated[int, pydantic.Field(ge=1, le=16)]


class SplitAt(Options):
    """Every other key names a split, and gives the number or ISO date at which it starts."""

    model_config = pydantic.ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int | float | str]

    column: str
    """The column of numbers or dates. Rows before the first split's value are `train`."""
    format: TimeFormat | None = None
    """The format of the column's dates. It defaults to that of the column's `datetime` feature."""

    @classmethod
    def by_field(cls, given: dict[str, Any]) -> dict[str, Any]:
        # YAML reads a date without quotes as one.
        return {
            key: start.isoformat() if isinstance(start, datetime.date) else start
            for key, start in given.items()
        }

    @pydantic.model_validator(mode="after")
    def _check_starts(self) -> Self:
        given = self.model_extra or {}
        if not given or "train" in given:
            raise ValueError('give the start of each split after `train`, as in `eval: "2024-01-01"`.')
        if len({isinstance(start, str) for start in given.values()}) > 1:
            raise ValueError("has numbers and dates. Write all as one of the two.")
        if len(set(self.starts.values())) < len(given):
            raise ValueError("two splits start at the same value, so one would be empty. Drop it.")
        if self.format and not self.by_dates:
            raise ValueError(
                "`format` is for dates, and the splits start at numbers. Write them as ISO dates."
            )
        return self

    @property
    def by_dates(self) -> bool:
        return any(isinstance(start, str) for start in (self.model_extra or {}).values())

    @property
    def starts(self) -> dict[str, int | float]:
        """Where each split starts, in order, with dates as microseconds."""
        starts = dict(self.model_extra or {})
        for split, start in starts.items() if self.by_dates else ():
            if (time := ParseTimes(None).batch(pa.array([start]))[0]) == ABSENT:
                raise ValueError(f"{split}: {quote(start)} is no ISO date. Write it as in 2024-01-31.")
            starts[split] = int(time)
        return dict(sorted(starts.items(), key=lambda item: item[1]))


class JoinOptions(Options):
    """A table whose columns every row gets."""

    table: Paths
    """Its file, or several."""
    on: str
    """The column of the rows that holds the key."""
    key: str | None = None
    """The table's column of keys, if it has another name."""
    read: ReadOptions = pydantic.Field(default_factory=ReadOptions)
    """What cannot be detected from the table's files."""

    @classmethod
    def by_field(cls, given: dict[Any, Any]) -> dict[str, Any]:
        # PyYAML reads a bare `on` as true.
        return super().by_field({"on" if key is True else key: value for key, value in given.items()})


class EpisodeOptions(Options):
    """Few-shot episodes, each with a train half and a val half."""

    task: str
    """The input column whose values are the tasks or classes."""
    ways: Positive | None = None
    """How many values of `task` an episode draws. Without it, an episode is one task."""
    train_samples: Positive
    """The rows of each value in the train half."""
    val_samples: Positive
    """The rows of each value in the val half."""
    count: Positive | dict[str, Positive] = 1000
    """The episodes of every split, or of each split that is named."""
    seed: Seed = 0
    """The seed of the draws."""


class EncoderOptions(Options):
    """How partial sums are encoded on their way between workers. Set one key."""

    uniform_quantization: Bits | None = None
    """The bits of each value."""
    hadamard_quantization: Bits | None = None
    """The bits of each value, after a random rotation."""
    top_k: Positive | None = None
    """How many of the largest values are kept."""

    @pydantic.model_validator(mode="after")
    def _check_one(self) -> Any:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("names one encoder, as in {uniform_quantization: 8}.")
        return self


class MeanOptions(Options):
    """Weighted means of transformed features over `train`, by group."""

    by: str
    """The input column whose values are the groups."""
    features: Annotated[list[str], pydantic.Field(min_length=1)]
    """The transformed features to average."""
    weight: str | None = None
    """The input column with each row's weight. Without it, rows weigh the same."""
    encoder: Literal["identity"] | EncoderOptions = "identity"
    """How partial sums are encoded on their way between workers."""
