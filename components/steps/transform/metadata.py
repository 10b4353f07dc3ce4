"""The schemas in a TransformGraph."""

from collections.abc import Mapping

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.io import files
from sparsefx.components.records.shards import SCHEMA
from sparsefx.components.records.specs import write_schema
from sparsefx.schemas.list_names import feature_of_values
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.tfmd import ids_in, to_schema


def _domains(folder: str) -> dict[str, schema_pb2.Feature]:
    """The outputs whose range of ids tf.Transform knows, as for its buckets and vocabularies."""
    if not files.exists(path := files.join(folder, "transformed_metadata", SCHEMA)):
        return {}
    inferred = text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    return {feature_of_values(f.name): f for f in inferred.feature if f.int_domain.is_categorical}


def inferred_ids(folder: str) -> dict[str, int]:
    return {name: ids for name, feature in _domains(folder).items() if (ids := ids_in(feature))}


def write_metadata(
    folder: str, raw: Mapping[str, ExtendedTensorSpec], specs: Mapping[str, ExtendedTensorSpec]
) -> None:
    """Both schemas of a TransformGraph. Ours has every sparse width; tf.Transform's may have the id -1."""
    write_schema(files.join(folder, "metadata", SCHEMA), raw)
    schema, domains = to_schema(specs), _domains(folder)
    for feature in schema.feature:
        if (name := feature_of_values(feature.name)) in domains:
            feature.int_domain.CopyFrom(domains[name].int_domain)
    files.write_bytes(
        files.join(folder, "transformed_metadata", SCHEMA), text_format.MessageToString(schema).encode()
    )
