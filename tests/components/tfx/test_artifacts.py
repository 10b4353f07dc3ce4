"""Each artifact alone, moved away from the others, against scikit-learn and an output folder."""

import json
import shutil
import types

import keras
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, scale

from sparsefx.components import (
    FeatureEncoder,
    extend_model,
    load_columns,
    load_dataset,
    load_embeddings,
    load_episodes,
    load_matrix,
    load_means,
    load_vocabulary,
)
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import SparseExampleGen, SpecGen, Vocabulary, run_component
from sparsefx.pipeline import apply, create_components, export_model, predict, run
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import (
    SparsefxError,
    SparsefxWarning,
    create_maml_feature_spec,
    create_maml_label_spec,
    create_meta_spec,
    load_specs,
    validate_and_flatten,
)
from tests.support import assert_close, channel_of, read_all

TEXTS = ["lost my card", "the exchange rate", "send my money", "my card my card"] * 6
TABLE = pd.DataFrame(
    {"t": TEXTS, "age": range(24), "shop": [*"xyz"] * 8, "y": [*"abca"] * 6, "ssn": "secret"}
)
VECTORIZER = CountVectorizer(ngram_range=(1, 2)).fit(TEXTS[:3])
COUNTS = VECTORIZER.transform(TEXTS)
SOURCES = {"train": {"table": TABLE, "bow": COUNTS}, "eval": {"table": TABLE[:5], "bow": COUNTS[:5]}}
TINY = {"input": {"t": ["fig"]}, "features": {"t": {"kind": "text"}}}
LABELS = [0, 1, 2, 0] * 6


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The artifacts by their names, and as `out` what `run` makes of the same config."""
    folder = tmp_path_factory.mktemp("artifacts [é]")
    (folder / "vectors.txt").write_text("card 1 2\nrate 3 4\n")
    features = {
        "bow": {"kind": "sparse", "weighting": "tfidf"},
        "t": {"kind": "text", "vectorizer": VECTORIZER},
        "age": {"kind": "dense", "scale": "z_score"},
        "shop": {"kind": "category"},
        "pooled": {"kind": "embedding", "column": "t", "vectors": folder / "vectors.txt"},
    }
    config = {"input": SOURCES, "features": features, "label": "y", "keep": ["age"]}
    config["episodes"] = {"task": "y", "ways": 2, "train_samples": 2, "val_samples": 1, "count": {"train": 4}}
    config["means"] = {"by": "y", "features": ["age"]}
    found = {"out": run(config, folder / "out").out}
    for node in create_components(config):
        for name, artifact in run_component(node, folder / "root").items():
            found[name] = copy(artifact.uri, folder / name)
    assert not any(b"secret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder / "root")
    (folder / "vectors.txt").unlink()
    return types.SimpleNamespace(**found)


def copy(artifact, target):
    if (beside := type(target)(f"{artifact}.sparsefx.json")).exists():
        shutil.copy(beside, f"{target}.sparsefx.json")
    return shutil.copytree(artifact, target)


def model_of(specs):
    return keras.Sequential([FeatureEncoder(specs), keras.layers.Dense(3, "softmax")])


def test_rows_have_scikit_learns_numbers(made):
    raw, final = read_all(made.examples), read_all(made.transformed_examples)
    assert_close(raw["bow"], COUNTS, 0)
    assert_close(final["t"], COUNTS, 0)
    assert_close(final["bow"], TfidfTransformer().fit_transform(COUNTS))
    assert_close(final["age"], scale(TABLE["age"].to_numpy(float)))
    assert raw["label"].tolist() == final["label"].tolist() == LABELS

    ours, theirs = load_matrix(made.transformed_examples), load_matrix(made.out)
    assert_close(ours.X, theirs.X, 0)
    assert ours.feature_names == theirs.feature_names and "t=my card" in ours.feature_names
    for rows in (made.examples, made.transformed_examples):
        assert load_columns(rows, "eval")["age"].tolist() == [0, 1, 2, 3, 4]
    assert_close(load_means(made.means, "age")[1].ravel(), pd.Series(final["age"]).groupby(TABLE["y"]).mean())


def test_the_fit_is_that_of_the_folder(made):
    for holder in (made.vocabulary, made.examples, made.transform_graph, made.transformed_examples):
        assert load_vocabulary(holder, "t") == VECTORIZER.get_feature_names_out().tolist()
        assert load_vocabulary(holder, "y", stage="raw") == ["a", "b", "c"]
    for holder in (made.examples, made.transform_graph, made.transformed_examples):
        assert load_embeddings(holder).vectors[2:].tolist() == [[1, 2], [3, 4]]
    for holder in (made.schema, made.schema / "schema.pbtxt", made.examples):
        assert repr(load_specs(holder)) == repr(load_specs(made.out, "raw"))
    for holder in (made.transform_graph, made.transformed_examples):
        assert repr(load_specs(holder)) == repr(load_specs(made.out))
        assert load_specs(holder).features.t.fit == load_specs(made.out).features.t.fit


def test_the_meta_specs_describe_the_episodes_in_both_layouts(made):
    row = load_specs(made.out)
    expected = {
        "train_val": [create_meta_spec(row[part], part, 4, 2) for part in ("features", "labels")],
        "maml": [create_maml_feature_spec(row.features, row.labels), create_maml_label_spec(row.labels)],
    }
    for layout, parts in expected.items():
        for holder in (made.meta_schema, made.episodes, made.out):
            specs = load_specs(holder, layout=layout)
            assert [specs.features, specs.labels] == parts
        for part, tensors in zip(parts, next(iter(load_episodes(made.episodes, layout=layout))), strict=True):
            assert validate_and_flatten(part, tensors).keys() == tensors.keys()
    assert repr(load_specs(made.meta_schema)) == repr(load_specs(made.out, layout="train_val"))


def test_spec_gen_gives_no_meta_schema_without_episodes_and_ignores_their_draws(made):
    config, examples = {"features": {"t": {"kind": "text"}}}, channel_of("Examples", made.examples)
    assert list(SpecGen(config=config, examples=examples).outputs) == ["schema"]
    episodes = {"task": "y", "train_samples": 2, "val_samples": 1}
    one, other = (
        SpecGen(config=config | {"episodes": episodes | draws}, examples=examples)
        for draws in ({}, {"seed": 1, "count": 7})
    )
    assert one.exec_properties == other.exec_properties


def test_a_trainers_files_name_the_artifact_and_the_split(made):
    files = [f"{made.transformed_examples}/Split-eval/*"]
    assert len(load_dataset(files)) == len(load_matrix(files).y) == len(load_columns(files[0])) == 5
    assert len(load_dataset(files, "train")) == 24
    assert len(load_episodes([f"{made.episodes}/Split-train/*"])) == 4
    with pytest.raises(SparsefxError, match="A list of 2 .*\n  Pass one at a time"):
        load_dataset(files * 2)


@pytest.mark.parametrize("holder", ["transform_graph", "transformed_examples"])
def test_a_model_is_exported_with_either_artifact_of_transform(made, tmp_path, holder):
    model = model_of(load_specs(made.transformed_examples))
    expected = model(next(iter(load_dataset(made.out, "eval", batch_size=5)))[0])
    export_model(model, tmp_path / "model", features=getattr(made, holder))
    assert_close(predict(tmp_path / "model", SOURCES["eval"]).filter(like="score_").to_numpy(), expected)


@pytest.mark.parametrize("holder", ["transform_graph", "transformed_examples"])
def test_so_is_an_estimator(made, tmp_path, holder):
    train = load_matrix(made.transformed_examples)
    scaled = make_pipeline(Normalizer(), xgboost.XGBClassifier(n_estimators=2)).fit(train.X, train.y)
    export_model(scaled, tmp_path / "model", features=getattr(made, holder), fitted_on=train.X)
    expected = scaled.predict_proba(load_matrix(made.out, "eval").X)
    assert_close(predict(tmp_path / "model", SOURCES["eval"]).filter(like="score_").to_numpy(), expected)


def test_new_data_goes_through_a_transform_graph(made, tmp_path):
    applied = apply(made.transform_graph, SOURCES["eval"], tmp_path / "new").out
    assert_close(load_matrix(applied, "apply").X, load_matrix(made.out, "eval").X, 0)
    assert "is whole" in verify(str(applied))


def test_a_model_of_raw_specs_is_refused(made, tmp_path):
    model = model_of({"bow": load_specs(made.schema).features.bow})
    with pytest.raises(SparsefxError, match="specs of raw examples"):
        export_model(model, tmp_path / "model", features=made.transform_graph)


@pytest.mark.parametrize(
    ("holder", "load", "message"),
    [
        ("transform_graph", load_dataset, "has no rows.\n  Pass `transformed_examples` or `examples`"),
        ("transformed_examples", lambda at: load_dataset(at, stage="raw"), "no raw rows.\n  Pass `examples`"),
        ("examples", lambda at: load_specs(at, "transformed"), "no transformed specs"),
        ("examples", load_matrix, "no transformed rows"),
        (
            "examples",
            lambda at: export_model(keras.Sequential(), f"{at}.m", features=at),
            "no transform graph",
        ),
        ("examples", lambda at: apply(at, SOURCES["eval"], f"{at}.new"), "no transform graph"),
        (
            "examples",
            lambda at: run(TINY, at),
            "what `TFX` wrote",
        ),
        ("schema", lambda at: load_specs(at, layout="maml"), "no specs of episodes.\n  Pass `meta_schema`"),
        ("schema", lambda at: load_vocabulary(at, "t"), "no vocabularies"),
        ("schema", lambda at: run(TINY | {"extends": at}, f"{at}.new"), "no vocabularies"),
        ("vocabulary", load_specs, "no specs"),
        ("means", load_episodes, "no episodes.\n  Pass `episodes`"),
        ("episodes", lambda at: load_means(at, "age"), "no means"),
        ("episodes", load_columns, "no kept columns"),
        ("episodes", lambda at: load_specs(at, "raw"), "made of transformed rows"),
        ("transform_graph", lambda at: extend_model(keras.Sequential(), at), "Pass an output folder"),
    ],
)
def test_an_artifact_that_lacks_something_names_the_one_that_has_it(made, holder, load, message):
    with pytest.raises(SparsefxError, match=message):
        load(getattr(made, holder))


def test_a_channel_is_no_artifact(made):
    with pytest.raises(SparsefxError, match="A Channel is no .*\n.*`run_component`"):
        load_dataset(channel_of("Examples", made.examples))


@pytest.mark.parametrize(
    ("holder", "pattern", "load"),
    [
        ("examples", "Split-train/*", load_dataset),
        ("examples", "fitted/vocabulary/y.txt", lambda at: run_component(spec_gen_of(at))),
        ("transformed_examples", "Split-train/*", lambda at: load_dataset(at, serializable=True)),
        ("transformed_examples", "parquet/Split-train/*", load_matrix),
        ("transformed_examples", "schema.pbtxt", load_dataset),
        ("transformed_examples", "**/vocabulary/t.txt", lambda at: load_vocabulary(at, "t")),
        (
            "transform_graph",
            "transform_fn/saved_model.pb",
            lambda at: apply(at, SOURCES["eval"], f"{at}.new"),
        ),
        ("vocabulary", "t.txt", lambda at: load_vocabulary(at, "t")),
        ("schema", "*", load_specs),
        ("meta_schema", "*", load_specs),
        ("episodes", "Split-train/*", load_episodes),
        ("means", "age.npy", lambda at: load_means(at, "age")),
    ],
)
def test_damage_is_refused_by_the_files_name(made, tmp_path, holder, pattern, load):
    artifact = copy(getattr(made, holder), tmp_path / "artifact")
    assert "is whole" in verify(str(artifact))
    (file,) = artifact.glob(pattern)
    file.write_bytes(file.read_bytes()[:-2] + b"!\n")
    with pytest.raises(SparsefxError, match=f"^{file} has changed"):
        load(artifact)
    with pytest.raises(SparsefxError, match="differs from its manifest"):
        verify(str(artifact))


def spec_gen_of(examples):
    return SpecGen(config={"features": {"t": {"kind": "text"}}}, examples=channel_of("Examples", examples))


def test_a_later_or_earlier_releases_examples_are_refused(made, tmp_path):
    manifest = copy(made.examples, tmp_path / "examples") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    for load in (load_dataset, lambda at: run_component(spec_gen_of(at))):
        with pytest.raises(SparsefxError, match="format_version 99"):
            load(manifest.parent)
    manifest.unlink()
    with pytest.raises(SparsefxError, match="is no `examples` of this release"):
        run_component(spec_gen_of(manifest.parent))


def test_a_schema_or_a_vocabulary_is_read_without_its_manifest(made, tmp_path):
    names = ("schema", "meta_schema", "vocabulary")
    schema, meta, vocabulary = (shutil.copytree(getattr(made, name), tmp_path / name) for name in names)
    assert load_specs(schema) == load_specs(schema / "schema.pbtxt") == load_specs(made.schema)
    assert load_specs(meta, layout="maml") == load_specs(made.out, layout="maml")
    assert load_vocabulary(vocabulary, "y") == ["a", "b", "c"]
    with pytest.raises(SparsefxError, match="is not the `meta_schema` of a SpecGen"):
        load_specs(schema, layout="maml")


def test_ids_last_through_a_vocabulary_unless_it_is_damaged(tmp_path):
    def day(text, extends=None):
        config = {"input": {"t": [text]}, "features": {"t": {"kind": "text"}}}
        return run_component(SparseExampleGen(config=config, extends=extends), tmp_path)["vocabulary"]

    with keeping_keras():
        from tfx.types import Channel

    earlier = Channel(Vocabulary).set_artifacts([first := day("plum kiwi", Channel(Vocabulary))])
    assert load_vocabulary(day("fig", earlier), "t") == ["kiwi", "plum", "fig"]
    with open(f"{first.uri}/t.txt", "w") as file:
        file.write("kiwi\n")
    with pytest.raises(SparsefxError, match="t.txt has changed"):
        day("date", earlier)


def test_a_component_warns_and_fails_as_a_run_does():
    config = {"input": {"x": [1, 2], "y": np.array([1, 2])}, "features": {"z": {"kind": "dense"}}}
    with pytest.raises(SparsefxError, match='data in memory has no column "z"'):
        SparseExampleGen(config=config)
    config = {"input": {"x": ["1", None, "3"]}, "features": {"x": {"kind": "dense"}}}
    with pytest.raises(SparsefxError, match="data in memory, row 2"):
        run_component(SparseExampleGen(config=config))
    config = {"input": {"x": [1, 2], "y": ["a", None]}, "features": {"x": {"kind": "dense"}}, "label": "y"}
    with pytest.warns(SparsefxWarning, match="skipped"):
        run_component(SparseExampleGen(config=config | {"read": {"bad_rows": "skip"}}))


def test_artifacts_open_on_a_store(tmp_path):
    nodes = create_components(TINY | {"input": {"t": TEXTS, "y": LABELS}, "label": "y"})
    rows = run_component(nodes[-1], "ram://artifacts")["transformed_examples"]
    assert_close(load_matrix(rows).X, CountVectorizer().fit_transform(TEXTS), 0)
    assert load_specs(run_component(nodes[1], "ram://artifacts")["schema"]).features.t.shape == [8]
    export_model(model_of(load_specs(rows)), tmp_path, features=rows, sample={"t": TEXTS})
