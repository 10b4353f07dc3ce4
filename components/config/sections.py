"""The `episodes` and `means` sections of a config."""

from typing import Annotated, Any, Literal

import pydantic

from sparsefx.components.options import Options

Positive = Annotated[int, pydantic.Field(ge=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**64)]
Bits = Annotated[int, pydantic.Field(ge=1, le=16)]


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
