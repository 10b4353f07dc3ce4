import json
import random

import pytest

from sparsefx.components import limits
from sparsefx.components.config.loading import load_config
from sparsefx.components.config.model import Config
from sparsefx.schemas import SparsefxError

START = "input: a.csv\nfeatures:\n  t: {kind: text}\n"
FULL = """\
input: {train: [a.csv, 'b*.csv'], eval: {table: c.csv, bow: X.npz}}
read: {delimiter: ";"}
features:
  no: {kind: text, column: on, max_df: 1, stop_words: [no, yes, off], ngram_range: [1, 2]}
  share: {kind: text, max_df: 1.0, weighting: tfidf, norm: null}
  d: {kind: dense, column: [a, b], missing: 0, scale: min_max}
label: [y, d]
preprocessing_fn: code/f.py:f
episodes: {task: y, ways: 2, train_samples: 1, val_samples: 1, count: {eval: 3}}
means: {by: y, features: [no], encoder: {uniform_quantization: 8}}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "c.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_1_2_with_paths_from_the_files_folder(tmp_path, encoding):
    config = load(tmp_path, FULL.replace("\n", "\r\n"), encoding)
    assert config.features["no"].column == "on"
    assert config.features["no"].tokens.stop_words == ("no", "yes", "off")
    assert config.sources["eval"]["bow"] == str(tmp_path / "X.npz")
    assert config.preprocessing_fn == f"{tmp_path}/code/f.py:f"


def test_a_config_survives_json_with_its_ints_and_floats_apart(tmp_path):
    config = load(tmp_path, FULL)
    again = Config.parse(json.loads(json.dumps(config.to_dict())))
    assert again == config
    assert [type(again.features[name].tokens.max_df) for name in ("no", "share")] == [int, float]


@pytest.mark.parametrize(
    "text, message",
    [
        (START + "lable: y", 'unknown key "lable". Did you mean "label"'),
        (START + "  u: {kind: text, min_fd: 2}", 'u: unknown key "min_fd". Did you mean "min_df"'),
        (START + "  u: {kind: txt}", 'u: unknown kind "txt". Did you mean "text"'),
        (START + "  u: text", "u: has no `kind`"),
        (START + "  t: {kind: dense}", 'line 4: found duplicate key "t"'),
        (START + "  a/b: {kind: dense}", "cannot name a feature"),
        (START + "  7: {kind: dense}", "Put it in quotes"),
        (START + "  u: {kind: text, stop_words: [true]}", "Put it in quotes"),
        (START + "  u: {kind: dense, dtype: int64, scale: z_score}", "takes no `scale`"),
        (START + "  u: {kind: embedding, vectors: v, combiner: none}", "go together"),
        (START + "  u: {kind: text, offset: 3}", "no effect without `index`"),
        (START + "  u: {kind: image, shape: [8, 8, 2]}", "1, 3 or 4 channels"),
        (START + "split: {train: 0.8, eval: 0.1}", "add up to 0.9"),
        (START + "split: {fit: 1}", "has no `train`"),
        (START + "split: {train: 0.5, ../x: 0.5}", "cannot name a split"),
        (START + "split_by: y", "no effect without `split`"),
        (START + "label: t", "nothing but the label"),
        (START + "preprocessing_fn: f.py", "file.py:function"),
        (START + "means: {by: y, features: [tt]}", 'no feature "tt"'),
        (START + "episodes: {task: y}", "train_samples: is required"),
        (START + "label: [y", "line 4"),
        (START + "label: !!python/object/apply:os.getcwd []", "line 4"),
        ("features: {t: {kind: text}}", "`input` is missing"),
        ("", "holds no keys"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(SparsefxError, match=message) as caught:
        load(tmp_path, text)
    assert str(caught.value).startswith(str(tmp_path / "c.yaml"))
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    "text",
    [
        "#" * (limits.CONFIG_BYTES + 1),
        "a: " + "[" * 100_000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40)),
    ],
    ids=["size", "depth", "cycle", "aliases"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, text):
    with pytest.raises(SparsefxError, match="limit"):
        load(tmp_path, text)


def test_any_damage_to_a_config_gives_a_config_or_our_error(tmp_path):
    chance, outcomes = random.Random(0), set()
    pieces = [
        *"{}[]:,&*!|>'\"%#-? \n\t\0",
        "null",
        "1e999",
        ".nan",
        "<<: ",
        "2026-13-45",
        "!!set ",
        "!!binary ",
    ]
    for _ in range(400):
        text = FULL
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.randint(0, 6) :]
        try:
            outcomes.add(type(load(tmp_path, text)))
        except SparsefxError:
            outcomes.add(SparsefxError)
    assert outcomes == {Config, SparsefxError}
