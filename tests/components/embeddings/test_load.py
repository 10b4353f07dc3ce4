import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import load_embeddings
from sparsefx.components.embeddings import load
from sparsefx.components.embeddings.stored import write_table
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, SparsefxWarning
from tests.support import write_manifest

THE, CAT, UNK, ZEROS = [1, 2], [3, 4], [5, 6], [0, 0]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "vectors.txt").write_text("the 1.0 2.0\ncat 3.0 4.0\n<unk> 5.0 6.0\n")
    return tmp_path / "vectors.txt"


@pytest.fixture
def out(tmp_path):
    out = str(tmp_path / "out")
    write_table(f"{out}/embeddings", "glove", {"the": 0, "cat": 1, "<unk>": 2}, np.array([THE, CAT, UNK]))
    checksums = {name: describe_file(f"{out}/{name}") for name in files.walk(out)}
    write_manifest(out, checksums)
    return out


def test_only_a_folders_table_starts_with_zero_rows(file, out):
    assert load_embeddings(file).vectors.tolist() == [THE, CAT, UNK]
    stored = load_embeddings(out, "glove")
    assert stored.vectors.tolist() == np.load(f"{out}/embeddings/glove.npy").tolist()
    assert stored.vectors.tolist() == [ZEROS, ZEROS, THE, CAT, UNK] and stored.words[2] == "the"


@pytest.mark.parametrize("at_once", [0, 1000])
def test_align(file, out, monkeypatch, at_once):
    monkeypatch.setattr(load, "READ_AT_ONCE_BYTES", at_once)
    for embeddings in (load_embeddings(file), load_embeddings(out)):
        assert embeddings.align(np.array(["cat", "dog", "<unk>", "cat"])).tolist() == [CAT, ZEROS, UNK, CAT]
        assert embeddings.align({"cat": 3, "the": 1}).tolist() == [ZEROS, THE, ZEROS, CAT]
        with pytest.warns(SparsefxWarning, match="no vector for any"):
            embeddings.align(["The"])
        assert embeddings.words[-2] == "cat"


@pytest.mark.parametrize("words", ["cat", {"cat"}, None, 7, [1], {"cat": 0, "the": 0}, {"cat": -1}])
def test_align_needs_words_in_an_order(file, words):
    with pytest.raises(SparsefxError, match="align needs"):
        load_embeddings(file).align(words)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
def test_lookup_of_dense_ragged_and_sparse_ids(file, wrap):
    lookup = wrap(load_embeddings(file).lookup)
    assert lookup(np.array([[1, 0]], np.uint8)).numpy().tolist() == [[CAT, THE]]
    assert (
        lookup(tf.ragged.constant([[1, 0], []])).to_list()
        == lookup([[1, 0], []]).to_list()
        == [[CAT, THE], []]
    )
    sparse = lookup(tf.SparseTensor([[0, 1], [1, 0]], [0, 1], [3, 2]))
    assert tf.sparse.to_dense(sparse).numpy().tolist() == [[ZEROS, THE], [CAT, ZEROS], [ZEROS, ZEROS]]


@pytest.mark.parametrize(
    ("ids", "message"), [([3], "id 3 is outside"), ([-1], "id -1"), (["cat"], "integer"), ([0.5], "integer")]
)
def test_bad_ids(file, ids, message):
    with pytest.raises(SparsefxError, match=message):
        load_embeddings(file).lookup(ids)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("trainable", [False, True])
def test_the_layer_keeps_its_values_through_build_save_and_load(out, tmp_path, trainable):
    embeddings, ids = load_embeddings(out, "glove"), np.full((1, 5), 2)
    keras.Sequential([keras.Input((5,), dtype="int64"), embeddings.layer(trainable)]).save(
        tmp_path / "m.keras"
    )
    model = keras.saving.load_model(tmp_path / "m.keras")
    assert model(ids).numpy().tolist() == embeddings.lookup(ids).numpy().tolist() == [[THE] * 5]
    model.compile("sgd", "mse")
    model.train_on_batch(ids, np.zeros((1, 5, 2)))
    assert (model(ids).numpy().tolist() != [[THE] * 5]) == trainable
    assert embeddings.vectors[2].tolist() == THE


def test_id_0_is_masked_only_where_it_is_padding(file, out):
    def mean(embeddings, ids):
        return keras.layers.GlobalAveragePooling1D()(embeddings.layer()(np.array([ids]))).numpy().tolist()

    assert mean(load_embeddings(out), [2, 3, 0, 0]) == mean(load_embeddings(file), [0, 1]) == [[2, 3]]


def test_wrong_names_and_damage(file, out):
    with pytest.raises(SparsefxValueError, match='Did you mean "glove"'):
        load_embeddings(out, "glov")
    with pytest.raises(SparsefxValueError, match="Leave the name out"):
        load_embeddings(file, "glove")
    with pytest.raises(SparsefxValueError, match="is not a file"):
        load_embeddings(f"{file}.gz")
    files.write_bytes(f"{out}/embeddings/glove.txt", b"<pad>\n<unk>\ncat\nthe\n<unk>\n")
    with pytest.raises(SparsefxValueError, match="has changed"):
        load_embeddings(out, "glove")


def test_a_file_that_is_read_late_must_not_have_changed(file, monkeypatch):
    monkeypatch.setattr(load, "READ_AT_ONCE_BYTES", 0)
    table = load_embeddings(file)
    assert table.align(["cat"]).tolist() == [CAT]
    file.write_text("cat 7.0 8.0\n")
    for read in (lambda: table.align(["cat"]), lambda: table.vectors):
        with pytest.raises(SparsefxError, match="has changed since it was loaded"):
            read()
