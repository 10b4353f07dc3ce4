"""Options as they are stored: JSON, with a mark in place of each Python callable."""

import json
import os
from collections.abc import Mapping

from sparsefx.components.features import Feature, parse_feature
from sparsefx.components.options import Options
from sparsefx.schemas.errors import collecting_warnings
from sparsefx.schemas.record import Json

_CALLABLE = {"python_callable": True}


def storable(options: Options) -> Json:
    return json.loads(json.dumps(options.to_dict(), default=lambda _: _CALLABLE))


def portable(feature: Feature) -> Json:
    """A feature's options without local paths. Once fitted, it reads only its own copies of their files."""
    options, paths = storable(feature), tuple(feature.paths())
    named = (key for key, value in options.items() if isinstance(value, str) and value.startswith(paths))
    # A copy keeps the extension of its original, which tells the format.
    return options | {key: f"{key}-file{os.path.splitext(options[key])[1]}" for key in named}


def marked_callables(features: Mapping[str, Json]) -> list[str]:
    return [
        f"features.{name}.{key}"
        for name in features
        for key in features[name]
        if features[name][key] == _CALLABLE
    ]


def parse_stored(features: Mapping[str, Json]) -> dict[str, Feature]:
    """Features from their stored options. A callable was not stored, so an unused one stands in."""
    with collecting_warnings():  # The run that stored them has given their warnings.
        return {
            name: parse_feature(
                name, {key: str if value == _CALLABLE else value for key, value in options.items()}
            )
            for name, options in features.items()
        }
