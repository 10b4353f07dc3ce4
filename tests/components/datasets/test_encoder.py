import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import FeatureEncoder, keras_inputs
from sparsefx.schemas import ExtendedTensorSpec as Spec
from sparsefx.schemas import SparsefxError, TensorSpecStruct

SPECS = {
    "the words": Spec([6], is_sparse=True),
    "team": Spec([], tf.int64, ids=4),
    "tokens": Spec([3], tf.int64, ids=5),
    "year": Spec([], tf.int64),
    "place": Spec([2]),
    "photo": Spec([9, 12, 3]),
}
WORDS = np.array([[0, 2, 0, 0, 0, 1], [0, 0, 3, 0, 0, 0], [0] * 6], np.float32)
BATCH = {
    "the words": tf.sparse.from_dense(WORDS),
    "team": tf.constant([0, 3, -1], tf.int64),
    "tokens": tf.constant([[4, 4, 1], [2, 0, 0], [0, 0, 0]], tf.int64),
    "year": tf.constant([2024, 0, -3], tf.int64),
    "place": tf.constant([[0.5, np.nan], [1, 2], [0, -1]]),
    "photo": tf.constant(np.random.default_rng(0).random((3, 9, 12, 3)), tf.float32),
}


def test_it_gives_what_numpy_makes_of_its_weights():
    layer = FeatureEncoder({name: spec for name, spec in SPECS.items() if name != "photo"}, units=32)
    words, team, tokens, year, place = (branch.get_weights()[0] for branch in layer.branches)
    expected = (
        WORDS @ words
        + [team[0], team[3], 0 * team[0]]
        + [(2 * tokens[4] + tokens[1]) / 3**0.5, tokens[2], 0 * tokens[0]]
        + np.arcsinh([[2024], [0], [-3]]) * year[0]
        + np.arcsinh([[0.5, 0], [1, 2], [0, -1]]) @ place[:2]
        + np.outer([1, 0, 0], place[3])
    )
    assert (team.shape, tokens.shape) == ((4, 32), (5, 32))
    np.testing.assert_allclose(layer(BATCH), np.maximum(expected, 0), atol=1e-5)


def test_lists_of_ids_have_no_padding_and_nothing_is_made_dense():
    lists = tf.ragged.constant([[0, 2], []], tf.int64)
    huge = tf.SparseTensor([[999_999, 999, 999]], [2.0], [1_000_000, 1000, 1000])
    for spec, value in [({"is_ragged": True}, lists), ({"is_sparse": True}, lists.to_sparse())]:
        layer = FeatureEncoder({"x": Spec([None], tf.int64, ids=3, **spec)}, 1)
        layer.branches[0].set_weights([np.array([[1.0], [10], [100]])])
        np.testing.assert_allclose(layer({"x": value}), [[101 / 2**0.5], [0]], rtol=1e-6)
    layer = FeatureEncoder({"x": Spec([1000, 1000], is_sparse=True)}, 1)
    layer.branches[0].set_weights([np.arange(1e6)[:, None]])
    assert layer({"x": huge})[-1, 0] == 2 * 999_999


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.encoder, self.head = FeatureEncoder(SPECS, 16), keras.layers.Dense(1)

    def call(self, features):
        return self.head(self.encoder(features))


def sequential():
    return keras.Sequential([FeatureEncoder(SPECS, 16), keras.layers.Dense(1)])


def functional():
    inputs = keras_inputs(SPECS)
    return keras.Model(inputs, keras.layers.Dense(1)(FeatureEncoder(SPECS, 16)(inputs)))


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize(
    "make", [sequential, *(pytest.param(make, marks=pytest.mark.slow) for make in (functional, Subclassed))]
)
def test_a_model_fits_saves_and_loads(make, tmp_path):
    keras.utils.set_random_seed(0)
    model, data = make(), tf.data.Dataset.from_tensors((BATCH, [1.0, 5.0, -2.0]))
    model.compile(keras.optimizers.SGD(0.01), "mse")
    losses = model.fit(data.repeat(20), epochs=2, verbose=0, shuffle=False).history["loss"]
    assert losses[1] < losses[0] / 2
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(BATCH), model(BATCH))


def test_it_traces_for_any_batch_size():
    layer = FeatureEncoder(SPECS, 8)
    signature = {name: Spec.from_spec(spec, batch_size=-1).to_type_spec() for name, spec in SPECS.items()}
    traced = tf.function(layer, input_signature=[signature]).get_concrete_function()
    assert traced.structured_outputs.shape.as_list() == [None, 8]
    assert not any("PyFunc" in operation.type for operation in traced.graph.get_operations())
    np.testing.assert_allclose(traced(BATCH), layer(BATCH), atol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="team.* beyond the 4"):
        traced(BATCH | {"team": tf.constant([0, 4, 0], tf.int64)})


def test_the_label_and_the_weight_are_no_inputs():
    specs = TensorSpecStruct(features={"year": SPECS["year"]}, labels={"y": Spec([])}, weight=Spec([]))
    assert FeatureEncoder(specs, 2)({"year": np.arange(5)}).shape == (5, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: FeatureEncoder({"note": Spec([], tf.string)}), '"note", which holds strings'),
        (lambda: FeatureEncoder({"path": Spec([2], is_sequence=True)}), '"path", which has no fixed size'),
        (lambda: FeatureEncoder("out"), "Pass load_specs"),
        (lambda: FeatureEncoder({}), "Pass load_specs"),
        (lambda: FeatureEncoder(SPECS, 0), 'units is "0"'),
        (lambda: FeatureEncoder({"teams": SPECS["team"]})(BATCH), 'no feature "teams". Did you mean "team"'),
        (lambda: FeatureEncoder({"place": Spec([1])})(BATCH), r'"place" has the shape \[3, 2\]'),
        (lambda: FeatureEncoder({"year": Spec([])})({"year": tf.constant(1.0)}), "Pass batches"),
        (lambda: FeatureEncoder({"place": Spec([2])})((BATCH, 1)), "not a tuple"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(SparsefxError, match=message) as caught:
        mistake()
    assert str(caught.value).count("\n") == 1
