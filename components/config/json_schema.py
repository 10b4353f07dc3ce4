"""The config's JSON Schema, for editors. `python -m sparsefx.components.config.json_schema` renews it."""

import json
from pathlib import Path
from typing import Any

SCHEMA_FILE = Path(__file__).resolve().with_name("config.schema.json")


def generate_schema() -> dict[str, Any]:
    from sparsefx.components.features import KINDS
    from sparsefx.components.sources.formats import FORMATS

    from .model import Config

    schema = Config.model_json_schema()
    definitions = schema["$defs"]
    for kind, options in KINDS.items():
        feature = definitions[options.__name__] = options.model_json_schema()
        parts = feature.pop("$defs", {})
        for name, part in options.groups().items():
            del feature["properties"][name]
            feature["properties"] |= parts[part.__name__]["properties"]
        feature["required"] = ["kind", *feature.get("required", ())]
        feature["properties"]["kind"] = {"const": kind, "description": feature["description"]}
        # The real default is the feature's name.
        del feature["properties"]["column"]["default"]
    # With `if`, an editor reports the mistakes of the kind that was named, and not those of all kinds.
    schema["properties"]["features"]["additionalProperties"] = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(KINDS), "description": "What the column becomes."}},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
                "then": {"$ref": f"#/$defs/{options.__name__}"},
            }
            for kind, options in KINDS.items()
        ],
    }
    schema["properties"]["features"]["propertyNames"] = {"pattern": r"^[^/$\\]+$"}
    definitions["ReadOptions"]["properties"]["format"]["enum"] = [*FORMATS, None]
    definitions["EncoderOptions"] |= {"minProperties": 1, "maxProperties": 1}
    # `input` is not required, since a stock TFX component may bring the rows.
    named = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "sparsefx config"}
    return named | schema | named | {"required": ["features"]}


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(generate_schema(), indent=1, sort_keys=True) + "\n", "utf-8")
