"""The schemas in a TransformGraph."""

from collections.abc import Mapping

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.io import files
from sparsefx.components.records.shards import SCHEMA
from sparsefx.components.records.specs import write_schema
from sparsefx.schemas.list_names import feature_of_values
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.tfmd import to_schema


def write_metadata(
    folder: str, raw: Mapping[str, ExtendedTensorSpec], specs: Mapping[str, ExtendedTensorSpec]
) -> None:
    """Both schemas of a TransformGraph. Ours has every sparse width; tf.Transform's has the id ranges."""
    write_schema(files.join(folder, "metadata", SCHEMA), raw)
    path = files.join(folder, "transformed_metadata", SCHEMA)
    inferred = text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    domains = {f.name: f.int_domain for f in inferred.feature if f.int_domain.is_categorical}
    schema = to_schema(specs)
    for feature in schema.feature:
        if (name := feature_of_values(feature.name)) in domains:
            feature.int_domain.CopyFrom(domains[name])
    files.write_bytes(path, text_format.MessageToString(schema).encode())
