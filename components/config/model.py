"""A pipeline's config as a checked, frozen value. Its parts are classes, of which a step takes some."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self, cast

import pydantic
from pydantic.json_schema import SkipJsonSchema

from sparsefx.components.features import Feature, parse_feature
from sparsefx.components.features.category import Category
from sparsefx.components.features.cross import check_part
from sparsefx.components.features.label import as_label
from sparsefx.components.features.sample_weight import Weight
from sparsefx.components.features.sequence import Sequence, check_shared_ids
from sparsefx.components.features.target import Target
from sparsefx.components.options import FilePath, Options, resolve_path
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import quote, suggest
from sparsefx.schemas.manifest import WEIGHT

from .names import check_name, check_split_name
from .sections import EpisodeOptions, JoinOptions, MeanOptions, Paths, Seed, SplitAt

Patterns = Paths | Annotated[dict[str, Paths], pydantic.Field(min_length=1)]


def stratum_rows(shares: Mapping[str, float]) -> int | None:
    """The fewest rows that the shares divide evenly, unless those are over 1,000."""
    divide = (
        rows
        for rows in range(1, 1001)
        if all(abs(rows * x - round(rows * x)) < 1e-6 for x in shares.values())
    )
    return next(divide, None)


class InputConfig(Options):
    input: Patterns | dict[str, Patterns] | None = None
    """A source, or a mapping of split names to sources that has the key `train`."""
    join: list[JoinOptions] = pydantic.Field(default_factory=list)
    """Tables whose columns every row gets, by a key. The fit stores them, so new data brings only the key."""
    split: dict[str, Annotated[float, pydantic.Field(gt=0, le=1)]] | None = None
    """The share of a single source's rows that each split gets."""
    split_by: str | None = None
    """The column whose equal values stay in one split. Without it, rows are divided one by one."""
    stratify: str | None = None
    """The column of which each value is divided in the splits' shares, to within a row in each file."""
    split_at: SplitAt | None = None
    """In place of `split`: the values of a column, such as dates, at which the splits after `train` start."""
    seed: Seed = 0
    """The seed of the hash that divides the rows."""
    read: ReadOptions = pydantic.Field(default_factory=ReadOptions)
    """What cannot be detected from the files."""

    @pydantic.model_validator(mode="after")
    def _check_splits(self) -> Self:
        if self.split_at and self.split is not None:
            raise ValueError("`split` and `split_at` both divide the source. Drop one.")
        if self.split_at and len(self.sources) > 1:
            raise ValueError("`split_at` divides one source, and `input` names its own splits. Drop one.")
        if self.split is None:
            for key in ("split_by", "stratify", "seed"):
                if getattr(self, key):
                    raise ValueError(f"`{key}` has no effect without `split`. Add one, or leave it out.")
        elif len(self.sources) > 1:
            raise ValueError("`split` divides one source, and `input` names its own splits. Drop one.")
        elif "train" not in self.split:
            raise ValueError("split: has no `train`, which is what the pipeline is fitted on. Add it.")
        elif not math.isclose(total := sum(self.split.values()), 1):
            raise ValueError(f"split: the shares add up to {total:g}. Make them add up to 1.")
        elif self.stratify and self.split_by:
            raise ValueError("`split_by` keeps rows together that `stratify` would divide. Drop one.")
        elif self.stratify and not stratum_rows(self.split):
            raise ValueError(
                "split: `stratify` takes shares of up to three decimals, or such as 1/3. Round them."
            )
        for split in self.splits:
            check_split_name(split)
        return self

    @property
    def sources(self) -> dict[str, Patterns]:
        """Each split's paths or globs, before `split` or `split_at` divides them."""
        if isinstance(self.input, dict) and "train" in self.input:
            return dict(self.input)
        return {} if self.input is None else {"train": cast(Patterns, self.input)}

    @property
    def splits(self) -> list[str]:
        names = ["train", *self.split_at.starts] if self.split_at else self.split or self.sources
        return sorted(names, key=lambda name: (name != "train", name))


class FeatureConfig(Options):
    features: dict[str, Annotated[pydantic.InstanceOf[Feature], pydantic.WithJsonSchema({})]] = (
        pydantic.Field(default_factory=dict)
    )
    """The features, by their names in the output."""
    label: str | Annotated[list[str], pydantic.Field(min_length=1)] | None = None
    """A feature, else a column, else an output of `preprocessing_fn`; or a list of them."""
    weight: str | None = None
    """A column of sample weights, which are finite and at least 0."""
    extends: FilePath | None = None
    """An earlier output folder, whose ids all keep their meaning. It may be the output folder itself."""

    @pydantic.field_validator("features", mode="before")
    @classmethod
    def _parse_features(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        base = (info.context or {}).get("base", "")
        return {check_name(name): parse_feature(name, options, base) for name, options in given.items()}

    @pydantic.model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("label: lists a name twice. List each once.")
        for name in self.labels:
            as_label(check_name(name, "label"), self.features.get(name))
        if self.weight is not None and not self.labels:
            raise ValueError(
                "`weight` weighs a label's loss, and there is no `label`. Add one, or `keep` the column."
            )
        return self

    @pydantic.model_validator(mode="after")
    def _check_parts(self) -> Self:
        for name, feature in self.features.items():
            try:
                for part in feature.inputs().features:
                    check_part(part, self._part(part))
                if isinstance(feature, Category | Sequence) and feature.ids_of:
                    check_shared_ids(feature, self._part(feature.ids_of))
                if isinstance(feature, Target):
                    feature.on_label(self.labels)
            except ValueError as error:
                raise ValueError(f"features.{name}: {error}") from None
        return self

    def _part(self, name: str) -> Feature:
        if name not in self.features:
            raise ValueError(f"there is no feature {quote(name)}. {suggest(name, self.features)}")
        if name in self.labels:
            raise ValueError(f"{quote(name)} is the label, which no feature may be made of. Leave it out.")
        return self.features[name]

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    @property
    def fields(self) -> dict[str, Feature]:
        """All that a row stores: the features, then the labels, and the weight."""
        features = {name: feature for name, feature in self.features.items() if name not in self.labels}
        features |= {name: x.on_label(self.labels) for name, x in features.items() if isinstance(x, Target)}
        labels = {name: as_label(name, self.features.get(name)) for name in self.labels}
        weight = {} if self.weight is None else {WEIGHT: Weight(kind="weight", column=self.weight)}
        return features | labels | weight


class KeepConfig(Options):
    keep: list[str] = pydantic.Field(default_factory=list)
    """Columns that are stored unchanged beside the rows, such as ids. They are no features."""


class FunctionConfig(Options):
    preprocessing_fn: str | SkipJsonSchema[pydantic.InstanceOf[object]] | None = None
    """`file.py:function`: tf.Transform code that gets the features and returns the final ones."""

    @pydantic.field_validator("preprocessing_fn")
    @classmethod
    def _resolve_function(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        if given is None or callable(given):
            return given
        path, _, function = str(given).rpartition(":")
        if not path.endswith(".py") or not function.isidentifier():
            raise ValueError(f"{quote(given)} does not name a function. Write it as file.py:function.")
        return f"{resolve_path(path, info)}:{function}"


class Config(FunctionConfig, KeepConfig, FeatureConfig, InputConfig):
    """What sparsefx reads, and what it makes of it."""

    episodes: EpisodeOptions | None = None
    """Few-shot episodes of the transformed rows."""
    means: MeanOptions | None = None
    """Weighted means of transformed features, by group."""

    @pydantic.model_validator(mode="after")
    def _check_sections(self) -> Self:
        counts = self.episodes.count if self.episodes else None
        for split in counts if isinstance(counts, dict) and self.input else ():
            if split not in self.splits:
                raise ValueError(
                    f"episodes.count: there is no split {quote(split)}. {suggest(split, self.splits)}"
                )
        names = self.fields
        for name in self.means.features if self.means and names and not self.preprocessing_fn else ():
            if name not in names:
                raise ValueError(f"means.features: there is no feature {quote(name)}. {suggest(name, names)}")
        return self

    @property
    def group_columns(self) -> list[str]:
        """The input columns that episodes and means read."""
        names = [self.episodes.task] if self.episodes else []
        names += [self.means.by, self.means.weight or self.means.by] if self.means else []
        return sorted(set(names))

    def columns(self) -> tuple[list[str], list[str]]:
        """The input columns that a run needs, and those that a function or a join may give instead."""
        unsure = [name for name in self.labels if self.preprocessing_fn and name not in self.features]
        needed = [
            column
            for name, field in self.fields.items()
            if name not in unsure
            for column in field.inputs().columns
        ]
        needed += [*self.keep, *(name for name in self.group_columns if name not in unsure)]
        needed += filter(
            None, [self.split_by, self.stratify, self.split_at.column if self.split_at else None]
        )
        if self.join:  # Only the tables show which columns they bring.
            return [self.join[0].on], [*needed, *unsure, *(join.on for join in self.join)]
        return list(dict.fromkeys(needed)), unsure

    def to_dict(self) -> dict[str, Any]:
        given = super().to_dict()
        last = {key: given.pop(key) for key in ("features", "preprocessing_fn") if key in given}
        return given | {key: value for key, value in last.items() if value}

    def callables(self) -> list[str]:
        """The keys that hold Python callables, which can be neither stored nor compared."""
        options = {name: feature.to_dict() for name, feature in self.features.items()}
        keys = [
            f"features.{name}.{key}"
            for name, given in options.items()
            for key in given
            if callable(given[key])
        ]
        return keys + (["preprocessing_fn"] if callable(self.preprocessing_fn) else [])
