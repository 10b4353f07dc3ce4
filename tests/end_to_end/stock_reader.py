"""Reads and serves an output folder in seven ways, with stock TensorFlow and tf.Transform alone."""

import glob
import json
import pathlib
import sys

import numpy as np
import pandas as pd
import scipy.sparse
import tensorflow as tf
import tensorflow_transform as tft

out, data, result = sys.argv[1:]
found = {}


def keep(way, features):
    for name, tensor in features.items():
        found[f"{way} {name}"] = tf.sparse.to_dense(tensor) if isinstance(tensor, tf.SparseTensor) else tensor


def unflattened(outputs):
    sparse = {key.split("/")[0] for key in outputs if "/" in key}
    parts = {
        name: [outputs.pop(f"{name}/{part}") for part in ("indices", "values", "dense_shape")]
        for name in sparse
    }
    return outputs | {name: tf.SparseTensor(*three) for name, three in parts.items()}


def unpadded(outputs):
    for name in {key.split("/")[0] for key in outputs if "/" in key}:
        indices, values = (outputs.pop(f"{name}/{part}").numpy() for part in ("indices", "values"))
        outputs[name] = np.zeros(found[f"stored {name}"].shape)
        outputs[name][np.nonzero(indices >= 0)[0], indices[indices >= 0]] = values[indices >= 0]
    return outputs


def records(stage):
    return next(
        iter(tf.data.TFRecordDataset(sorted(glob.glob(f"{out}/{stage}/Split-eval/*.gz")), "GZIP").batch(999))
    )


graph = tft.TFTransformOutput(f"{out}/transform_graph")
keep("stored", tf.io.parse_example(records("transformed_examples"), graph.transformed_feature_spec()))
keep(
    "graph",
    graph.transform_features_layer()(tf.io.parse_example(records("examples"), graph.raw_feature_spec())),
)

table, bow = pd.read_parquet(f"{data}/eval.parquet"), scipy.sparse.load_npz(f"{data}/eval.npz")
serving, forms = (
    tf.saved_model.load(f"{out}/serving"),
    json.loads(pathlib.Path(out, "manifest.json").read_text())["serving"]["inputs"],
)


def padded(rows, filler, dtype):
    return tf.ragged.constant([list(row) for row in rows], dtype).to_tensor(filler)


columns = {c: tf.constant(table[c].tolist(), f["dtype"]) for c, f in forms.items() if not f["shape"]}
columns |= {"ids": padded(table.ids, -1, tf.int64), "tags": padded(table.tags, "", tf.string)}
coo = bow.tocoo()
backwards = tf.SparseTensor(
    np.stack([coo.row, coo.col], 1)[::-1].astype(np.int64), coo.data[::-1].astype("f"), bow.shape
)
keep("transform", serving.transform(columns | {"bow": backwards}))
lists = bow.tolil()
plain = columns | {
    "bow_indices": padded(lists.rows, -1, tf.int64),
    "bow_values": padded(lists.data, 0, tf.float32),
}
plain["the_text"] = plain.pop("the text")
keep("default", unflattened(serving.signatures["serving_default"](**plain)))


def example(i):
    row = {c: [table[c][i]] for c, f in forms.items() if not f["shape"]} | {
        "ids": table.ids[i],
        "tags": table.tags[i],
    }
    row |= {"bow$sparse_indices_0": lists.rows[i], "bow$sparse_values": lists.data[i]}
    dtypes = {c: f["dtype"] for c, f in forms.items()} | {
        "bow$sparse_indices_0": "int64",
        "bow$sparse_values": "float32",
    }
    kinds = {"int64": "int64_list", "float32": "float_list", "string": "bytes_list"}
    encoded = {c: [v.encode() if isinstance(v, str) else v for v in values] for c, values in row.items()}
    return tf.train.Example(
        features={"feature": {c: {kinds[dtypes[c]]: {"value": v}} for c, v in encoded.items()}}
    )


serialized = tf.constant([example(i).SerializeToString() for i in range(len(table))])
keep("examples", unflattened(serving.signatures["serving_examples"](serialized)))
plain["tags"] = tf.pad(plain["tags"], [[0, 0], [1, 0]], constant_values="")  # Some rows end as they begin.
keep("padded", unpadded(serving.signatures["padded_default"](**plain)))
keep("rows", unpadded(serving.signatures["padded_examples"](serialized)))
np.savez(result, **found)
