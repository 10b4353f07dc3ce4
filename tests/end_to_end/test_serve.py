"""`sparsefx serve` as its own process, on loopback."""

import asyncio
import base64
import collections
import concurrent.futures
import contextlib
import http.client
import json
import queue
import random
import re
import shutil
import signal
import socket
import subprocess
import threading
import time

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from sparsefx.components import keras_inputs, limits, load_matrix
from sparsefx.components.server.joining import Joiner
from sparsefx.components.server.versions import Version
from sparsefx.pipeline import export_model, predict, run
from sparsefx.schemas import load_specs
from tests.support import SPARSEFX, command

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = ["lost my card", "send money", "card fee", "money back"]
ONE = {"instances": ["card"]}


class Server:
    def __init__(self, process):
        self.process, self._lines, self.log = process, queue.Queue(), []
        threading.Thread(target=lambda: list(map(self._lines.put, process.stderr)), daemon=True).start()
        port, self.path = re.search(r"http://127.0.0.1:(\d+)(\S+)", self.wait_for("serving ")).groups()
        self.port = int(port)

    def wait_for(self, words):
        while True:
            self.log.append(self._lines.get(timeout=120))
            if words in self.log[-1]:
                return self.log[-1]

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, body=None, end=":predict", path=None, connection=None):
        with contextlib.nullcontext(connection) if connection else self.connect() as connection:
            body = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path or self.path + end, body)
            return answer_of(connection)

    def begin(self, stack, length, sent=b""):
        """A request whose body is not whole yet."""
        connection = stack.enter_context(self.connect())
        connection.putrequest("POST", f"{self.path}:predict")
        connection.putheader("Content-Length", length)
        connection.endheaders(sent)
        return connection

    def wait_until(self, status, body=ONE):
        deadline = time.monotonic() + 60
        while (found := self.ask(body))[0] != status:
            assert time.monotonic() < deadline, found
        return found[1]


def answer_of(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@contextlib.contextmanager
def serving(model, *options):
    arguments = [SPARSEFX, "serve", str(model), "--port", "0", *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def text_model(*classes):
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, [*classes] * 2)


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    export_model(text_model("card", "transfer"), path := tmp_path_factory.mktemp("texts") / "intents")
    with serving(path) as server:
        yield server


@pytest.fixture(scope="module")
def model(out, tmp_path_factory):
    """On every kind of feature."""
    train = load_matrix(out)
    export_model(Ridge().fit(train.X, train.y), path := tmp_path_factory.mktemp("model"), features=train)
    return path


@pytest.fixture(scope="module")
def kinds(model):
    with serving(model, "--name", "kinds") as server:
        yield server


@pytest.fixture(scope="module")
def rows(project, model):
    """As a client of TF Serving sends them, with what `predict` answers for the same rows of the files."""
    table, matrix, found = project.tables["eval"], project.matrices["eval"], []
    for at, row in enumerate(
        json.loads(table.drop(columns="picture").to_json(orient="records", double_precision=15))
    ):
        row |= {"the_text": row.pop("the text"), "tags": [*row["tags"], ""], "ids": [*row["ids"], -1]}
        row |= {
            "bow_indices": [*matrix[[at]].indices.tolist(), -1],
            "bow_values": [*matrix[[at]].data.tolist(), 0],
        }
        found.append(row | {"picture": {"b64": base64.b64encode(table["picture"][at]).decode()}})
    source = {"table": project.folder / "eval.parquet", "bow": project.folder / "eval.npz"}
    return found, predict(model, source)["score"].tolist()


def test_both_forms_give_scikit_learns_answers(texts):
    theirs = text_model("card", "transfer")
    labels, scores = theirs.predict(TEXTS).tolist(), theirs.predict_proba(TEXTS)
    coded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    for instances in (
        TEXTS,
        coded,
        [{"text": text, "id": 7} for text in TEXTS],
        [{"Text": one} for one in coded],
    ):
        status, answer = texts.ask({"instances": instances, "signature_name": "serving_default"})
        assert (status, [row["label"] for row in answer["predictions"]]) == (200, labels)
        np.testing.assert_allclose([row["scores"] for row in answer["predictions"]], scores)
    for inputs in (TEXTS, {"text": TEXTS}):
        outputs = texts.ask({"inputs": inputs}, "/versions/1:predict")[1]["outputs"]
        assert outputs.keys() == {"label", "scores"} and outputs["label"] == labels
        np.testing.assert_allclose(outputs["scores"], scores)


def test_status_and_metadata_parse_as_tf_servings_messages(texts):
    from google.protobuf import json_format
    from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2

    status = json_format.ParseDict(texts.ask(end="")[1], get_model_status_pb2.GetModelStatusResponse())
    (only,) = status.model_version_status
    assert (only.version, only.state) == (1, only.AVAILABLE)
    answer = texts.ask(end="/metadata")[1]
    assert answer["model_spec"] == {"name": "intents", "signature_name": "", "version": "1"}
    listed = json_format.ParseDict(
        answer["metadata"]["signature_def"], get_model_metadata_pb2.SignatureDefMap()
    )
    signature = listed.signature_def["serving_default"]
    assert (signature.inputs["text"].dtype, set(signature.outputs)) == (tf.string, {"label", "scores"})


def test_it_listens_on_loopback_alone_and_says_that_it_has_no_authentication(texts):
    connections = psutil.Process(texts.process.pid).net_connections()
    assert {one.laddr.ip for one in connections if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert "no authentication" in "".join(texts.log)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not JSON"),
        (b'{"instances": ["a",]}', "not JSON.*line 1 column"),
        (b'{"instances": ["\xff"]}', "not JSON"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
        pytest.param(
            b'{"instances": [' + b"[" * 600 + b"]" * 600 + b"]}", "row 1: field .text.", id="nested"
        ),
        (["card"], '"instances" .* or with "inputs"'),
        (ONE | {"inputs": ["card"]}, '"instances" .* or with "inputs"'),
        ({"instances": []}, "one row or more"),
        ({"instances": "card"}, "one row or more"),
        ({"inputs": {"text": "card"}}, '"text" must be a list'),
        ({"inputs": {"text": ["a"], "id": [1, 2]}}, '"text" has 1 rows, and "id" has 2'),
        (ONE | {"signature_name": "other"}, 'signature "other" is not served'),
        ({"instances": ["a", {"text": {"a": 1}}]}, 'row 2: field "text" holds an object'),
        ({"instances": [{"b64": "a"}]}, "row 1: .* no valid base64"),
        ({"instances": [{"b64": "/w=="}]}, "row 1: .* not UTF-8"),
        ({"instances": ["a", "\ud800"]}, 'row 2: column "text" holds half of a surrogate pair'),
    ],
)
def test_a_bad_body_is_a_400_that_says_why(texts, body, message):
    status, answer = texts.ask(body)
    assert (status, list(answer)) == (400, ["error"]) and re.search(message, answer["error"]), answer


def test_another_name_version_or_route_is_named(texts):
    assert texts.ask(ONE, path="/v1/models/x:predict") == (
        404,
        {"error": 'there is no model "x". This is "intents".'},
    )
    assert texts.ask(ONE, "/versions/2:predict")[0] == 404
    status, answer = texts.ask(path="/")
    assert status == 404 and "POST /v1/models/intents:predict" in answer["error"]


def test_a_request_past_a_limit_is_refused_before_it_has_arrived(texts):
    assert texts.ask({"instances": [""] * limits.REQUEST_ROWS})[0] == 200
    for body in ({"instances": [""] * (limits.REQUEST_ROWS + 1)}, {"inputs": {"text": [""] * 10_001}}):
        assert texts.ask(body) == (
            413,
            {"error": "the request has 10,001 rows, over the limit of 10,000. Send fewer."},
        )
    status, answer = texts.ask({"instances": ["a" * (limits.REQUEST_TEXT + 1)]})
    assert status == 413 and 'row 1: field "text" is over the limit' in answer["error"]
    with contextlib.ExitStack() as stack:
        assert answer_of(texts.begin(stack, limits.REQUEST_BYTES + 1))[0] == 413
    assert texts.ask(iter([b" " * (1 << 20)] * 17)) == (
        413,
        {"error": "the body is over the limit of 16 MB. Send less."},
    )


@pytest.mark.parametrize(("count", "size"), [(limits.WAITING_REQUESTS, 10), (4, limits.REQUEST_BYTES)])
def test_with_its_limit_in_hand_it_turns_requests_away_and_then_goes_on(texts, count, size):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            texts.begin(stack, size, b" " * (size - 1))
        # A sound request takes room while the model runs, so one of those above could be refused instead.
        texts.wait_until(503, b"not JSON")
        assert "512 requests or 64 MB" in texts.wait_until(503)["error"]
        assert texts.ask(end="")[0] == 200
    texts.wait_until(200)


@pytest.mark.slow
def test_a_body_that_never_arrives_gives_up_its_place(texts):
    with contextlib.ExitStack() as stack:
        assert answer_of(texts.begin(stack, 10)) == (
            408,
            {"error": "the body did not arrive within 60 seconds."},
        )


def test_every_kinds_input_is_answered_as_by_predict_and_by_the_signature(kinds, model, rows):
    rows, wanted = rows
    assert kinds.ask({"instances": rows}) == (200, {"predictions": pytest.approx(wanted, abs=1e-5)})
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert kinds.ask({"inputs": columns}) == (200, {"outputs": pytest.approx(wanted, abs=1e-5)})
    saved = tf.saved_model.load(model)
    row = rows[0] | {
        "picture": base64.b64decode(rows[0]["picture"]["b64"]),
        "gappy": rows[0]["gappy"] or np.nan,
    }
    specs = saved.signatures["serving_default"].structured_input_signature[1]
    outputs = saved.signatures["serving_default"](**{n: tf.constant([row[n]], specs[n].dtype) for n in specs})
    assert outputs["scores"].numpy() == pytest.approx(wanted[:1], abs=1e-5)


def test_tf_servings_padding_is_refused_or_changes_no_answer(model, rows):
    """`pad_variable_length_inputs` fills each request's rows with the first element of its tensor."""
    saved, (rows, wanted), draw = tf.saved_model.load(model), rows, random.Random(0)
    signature, outcomes = saved.signatures["serving_default"], collections.Counter()
    specs, varying = signature.structured_input_signature[1], ["tags", "ids", "bow_indices", "bow_values"]

    def column(name, requests, widened, lead):
        if name not in varying:
            cells = [rows[at][name] for request in requests for at in request]
            cells = [
                base64.b64decode(x["b64"]) if name == "picture" else np.nan if x is None else x for x in cells
            ]
            return tf.constant(cells, specs[name].dtype)
        ours, found = "" if name == "tags" else -1, []
        widest = max(len(rows[at][name]) for request in requests for at in request) + lead
        for request in requests:
            lists = [[ours] * lead + rows[at][name] for at in request]
            width = max(map(len, lists)) if name.startswith(widened) else widest
            found += [x + [ours] * (width - len(x)) + [lists[0][0]] * (widest - width) for x in lists]
        return tf.constant(found, specs[name].dtype)

    for widened in ["tags", "ids", "bow"] * 15:
        requests = [draw.sample(range(len(rows)), draw.randint(1, 3)) for _ in range(2)]
        for lead in (0, 1):
            try:
                scores = signature(**{name: column(name, requests, widened, lead) for name in specs})[
                    "scores"
                ]
                assert scores.numpy() == pytest.approx(
                    [wanted[at] for one in requests for at in one], abs=1e-5
                )
            except tf.errors.InvalidArgumentError as error:
                assert not lead and "turn off pad_variable_length_inputs" in error.message
                outcomes[widened] += 1
    assert len(outcomes) == 3


def test_a_field_means_what_that_cell_means_to_predict(kinds, rows):
    base = rows[0][0] | {
        "a": 3,
        "floor": 2,
        "gappy": float("nan"),
        "channel": "",
        "bow_indices": [1],
        "bow_values": [2],
    }

    def score(*absent, **changes):
        status, answer = kinds.ask(
            {"instances": [{k: x for k, x in base.items() if k not in absent} | changes]}
        )
        assert status == 200, answer
        return pytest.approx(answer["predictions"][0], abs=1e-6)

    wanted = kinds.ask({"instances": [base]})[1]["predictions"][0]
    assert wanted != score(a=4) and wanted != score(floor=1) and wanted != score(gappy=1)
    assert wanted == score(a="3", floor="2") and wanted == score(a=3.0, floor=2.0)
    assert (
        wanted == score(gappy=None, channel=None)
        and wanted == score("gappy", "channel")
        and wanted == score(gappy="NA")
    )
    assert wanted == score("the_text", **{"the text": base["the_text"]})
    for bow in ({"indices": [1], "values": [2]}, [0, 2, 0, 0, 0, 0, 0]):
        assert wanted == score("bow_indices", "bow_values", bow=bow)
    score("channel", chanel="web")
    assert 'Did you mean "channel"' in kinds.wait_for('"chanel"')


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("a", "many", 'column "a" holds "many", which is not a number'),
        ("a", None, 'column "a" is empty'),
        ("day", "31/Feb/24", 'column "day" holds "31/Feb/24", which is no time'),
        ("ids", [99], 'column "ids" holds the id 99'),
        ("bow_indices", [7], 'column "bow" has the index 7'),
        ("bow_indices", [1, 2], "as many numbers"),
        ("picture", {"b64": "AAAA"}, 'field "picture" holds no image'),
    ],
)
def test_a_bad_row_is_named_with_its_field_and_the_cause(kinds, rows, field, value, message):
    bad = rows[0][1] | {"bow_indices": [1], "bow_values": [1], field: value}
    status, answer = kinds.ask({"instances": [rows[0][0], bad]})
    assert status == 400 and answer["error"].startswith("the request, row 2: ") and message in answer["error"]


def test_no_client_has_the_server_open_an_image_file(kinds, project, rows, tmp_path):
    (path := tmp_path / "private.png").write_bytes(project.tables["eval"]["picture"][0])
    for picture in (str(path), {"b64": base64.b64encode(bytes(path)).decode()}, [str(path)]):
        status, answer = kinds.ask({"instances": [rows[0][0] | {"picture": picture}]})
        assert status == 400 and "holds no image" in answer["error"]


ODD = [
    None,
    True,
    0,
    2,
    2.0,
    2.5,
    -1,
    2**53 + 1,
    10**30,
    1e308,
    float("inf"),
    "",
    "2",
    "2.0",
    "2.5",
    "1,5",
    "2.500",
]
ODD += [
    "web",
    "NA",
    "$3",
    "[1, 2]",
    "30/Sep/21",
    [],
    [4],
    [4.0, 5],
    ["x"],
    ["x", 4],
    [None],
    [[1]],
    {},
    {"b64": ""},
]


def odd_bodies(rows, count, seed):
    draw = random.Random(seed)
    fields = ["a", "gappy", "floor", "channel", "the_text", "tags", "ids", "day", "bow_values", "time"]
    return [
        {"instances": [draw.choice(rows) | {draw.choice(fields): draw.choice(ODD)}]} for _ in range(count)
    ]


def test_odd_requests_that_arrive_together_get_the_answers_and_errors_that_they_get_alone(kinds, rows):
    bodies = odd_bodies(rows[0], 200, 0)
    alone = [kinds.ask(body) for body in bodies]
    assert {status for status, _ in alone} == {200, 400}
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        for (status, answer), together in zip(alone, pool.map(kinds.ask, bodies), strict=True):
            wanted = (
                answer if status == 400 else {"predictions": pytest.approx(answer["predictions"], 1e-6, 1e-6)}
            )
            assert together == (status, wanted)
            assert status == 200 or answer["error"].startswith("the request, row 1: ")


def ask_together(folder, *cells):
    """The answers to requests of one cell each, which all wait at once."""
    version = Version(str(folder), 1)

    async def ask():
        joiner, bodies = Joiner(), (json.dumps({"inputs": [cell]}).encode() for cell in cells)
        return await asyncio.gather(*(joiner.answer(version, version.bodies.read(body)) for body in bodies))

    return [json.loads(answer)["outputs"] for answer in asyncio.run(ask())]


def test_requests_that_wait_together_are_one_call(tmp_path):
    out = run({"input": {"x": [0.5, 1.5]}, "features": {"x": {"kind": "dense"}}}, tmp_path / "out").out
    inputs = keras_inputs(load_specs(out))
    rows_in_call = keras.layers.Lambda(lambda x: tf.reduce_sum(tf.ones_like(x)) + 0 * x)(inputs["x"])
    export_model(keras.Model(inputs, rows_in_call), tmp_path / "model", features=out, as_features=True)
    assert np.ravel(ask_together(tmp_path / "model", 1.5, 2.5, 3.5)).tolist() == [3, 3, 3]


def test_sparse_features_of_requests_that_wait_together_are_padded_as_alone(tmp_path):
    export_model(vectorizer := TfidfVectorizer().fit(TEXTS), tmp_path)
    first, _, last = ask_together(tmp_path, "fee", None, TEXTS[0])
    assert first == {"features/indices": [[vectorizer.vocabulary_["fee"]]], "features/values": [[1]]}
    assert [last] == ask_together(tmp_path, TEXTS[0])


@contextlib.contextmanager
def under_load(server):
    """32 clients. It counts each status with its labels, which show the model that gave them."""
    seen, done = collections.Counter(), threading.Event()

    def client():
        answers = []
        with server.connect() as connection:
            while not done.wait(0.02):
                status, answer = server.ask({"instances": TEXTS[:2]}, connection=connection)
                answers.append((status, *(row["label"] for row in answer.get("predictions", ()))))
        return answers

    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        clients = [pool.submit(client) for _ in range(32)]
        try:
            time.sleep(0.5)
            yield seen
            time.sleep(0.5)
        finally:
            done.set()
    seen.update(answer for one in clients for answer in one.result())


def test_a_model_that_is_exported_anew_under_load_fails_no_request_and_sigterm_finishes_the_last(tmp_path):
    export_model(text_model("a1", "b1"), tmp_path)
    with serving(tmp_path) as server, contextlib.ExitStack() as stack:
        with under_load(server) as seen:
            export_model(text_model("b2", "a2"), tmp_path)
            server.wait_for("serving ")
        assert seen.keys() == {(200, "a1", "b1"), (200, "b2", "a2")}

        body = json.dumps(ONE).encode()
        in_hand = server.begin(stack, len(body), body[:5])
        server.ask(ONE)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            server.wait_until(None)
        in_hand.send(body[5:])
        assert answer_of(in_hand)[1]["predictions"][0]["label"] == "b2"
        assert server.process.wait(60) == 0


def test_a_higher_version_takes_over_a_damaged_one_does_not_and_a_deleted_one_gives_way(tmp_path):
    export_model(text_model("a9", "b9"), (root := tmp_path / "model") / "9")
    export_model(text_model("b10", "a10"), staged := tmp_path / "staged")

    def version():
        return server.ask(end="")[1]["model_version_status"][0]["version"]

    with serving(root) as server, under_load(server) as seen:
        shutil.copytree(staged, root / "10", ignore=shutil.ignore_patterns("variables"))
        assert "10 is damaged" in server.wait_for("It is not served") and version() == "9"
        shutil.copytree(staged / "variables", root / "10" / "variables")
        assert "/10 at" in server.wait_for("serving ") and version() == "10"
        time.sleep(0.3)
        (root / "10").rename(tmp_path / "withdrawn")
        assert "/9 at" in server.wait_for("serving ")
    assert seen.keys() == {(200, "a9", "b9"), (200, "b10", "a10")}


def test_a_taken_port_and_a_folder_without_a_model_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("serve", tmp_path, "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "Address already in use" in done.stderr
    done = command("serve", tmp_path, "--port", 0)
    assert done.returncode == 2 and "is not an exported model" in done.stderr
