"""`sparsefx serve` against a plain server, which calls the pickled scikit-learn pipeline for each request.

Both are Starlette on uvicorn, and take the same JSON. The clients are one process on the same cores. Each
keeps its connection, and sends one row as soon as its last is answered.
"""

import asyncio
import contextlib
import itertools
import json
import pickle
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import uvloop
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .timing import ROOT, repeats, row
from .workload import DATA

CLIENTS = (1, 32)


def plain_server(path: str, port: int) -> None:
    import orjson
    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    pipeline = pickle.loads(Path(path).read_bytes())

    async def predict(request: Request) -> Response:
        rows = orjson.loads(await request.body())["instances"]
        rows = pd.DataFrame(rows) if isinstance(rows[0], dict) else rows
        if hasattr(pipeline, "classes_"):
            scores = pipeline.predict_proba(rows)
            answers = [{"label": pipeline.classes_[one.argmax()], "scores": one} for one in scores]
        else:
            answers = pipeline.predict(rows)
        body = orjson.dumps({"predictions": answers}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    app = Starlette(routes=[Route("/v1/models/model:predict", predict, methods=["POST"])])
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", proxy_headers=False)


@contextlib.contextmanager
def started(*command: Any) -> Iterator[int]:
    """The port is the command's last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                if process.poll() is not None:
                    raise RuntimeError(f"{command} exited with {process.returncode}")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


async def load(port: int, rows: list[Any], clients: int, seconds: float) -> tuple[list[float], Any]:
    """Each request's time, and the answer for the first row."""
    head = "POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    bodies = (json.dumps({"instances": [one]}).encode() for one in rows)
    requests = enumerate(itertools.cycle([head.format(len(body)).encode() + body for body in bodies]))
    times, first, end = [], [], time.perf_counter() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            number, request = next(requests)
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(headers.partition(b"content-length:")[2].partition(b"\r")[0]))
            times.append(time.perf_counter() - start)
            if not headers.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(body)
            if not number:
                first.extend(json.loads(body)["predictions"])
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return times, first[0]["scores"] if isinstance(first[0], dict) else first[0]


def jobs() -> Iterator[tuple[str, Any, list[Any]]]:
    train, test = (pd.read_csv(DATA / "banking77" / f"{split}.csv") for split in ("train", "test"))
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train["text"], train["category"])
    yield "TF-IDF and LogisticRegression, 77 classes", pipeline, test["text"].tolist()

    table = pd.read_csv(DATA / "salaries" / "employees.csv.gz").dropna()
    pay, table = (
        table.pop("current_annual_salary"),
        table.drop(columns=["date_first_hired", "department_name"]),
    )
    for model in (Ridge(), RandomForestRegressor(max_depth=12, random_state=0)):
        columns = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                ["gender", "department", "division", "assignment_category"],
            ),
            (TfidfVectorizer(), "employee_position_title"),
            (StandardScaler(), ["year_first_hired"]),
        )
        what = f"a ColumnTransformer of 6 columns and {type(model).__name__}"
        yield what, make_pipeline(columns, model).fit(table, pay), table.to_dict("records")


def measure(quick: bool) -> Iterator[dict]:
    from sparsefx.pipeline import export_model

    seconds, program = 0.5 if quick else 3, Path(sys.executable).with_name("sparsefx")
    for what, pipeline, rows in jobs():
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            export_model(pipeline, model := Path(folder, "model"))
            (pickled := Path(folder, "model.pickle")).write_bytes(pickle.dumps(pipeline))
            commands = (program, "serve", model, "--port"), (sys.executable, "-m", __spec__.name, pickled)
            ports = [stack.enter_context(started(*command)) for command in commands]
            np.testing.assert_allclose(*(uvloop.run(load(port, rows, 4, 0.5))[1] for port in ports), 1e-6)
            for clients in CLIENTS:
                turns = [
                    [uvloop.run(load(port, rows, clients, seconds))[0] for port in ports]
                    for _ in range(repeats(quick))
                ]
                sides, load_of = list(zip(*turns, strict=True)), f"{what}, {clients} at a time"
                rates = [statistics.median(len(times) / seconds for times in side) for side in sides]
                rate = f"{load_of}: a request, at {rates[0]:,.0f} and {rates[1]:,.0f} a second"
                yield row(rate, "the plain server", 1 / rates[0], 1 / rates[1], 5 if clients > 1 else None)
                for rank in (50, 99):
                    waits = [
                        statistics.median(np.percentile(times, rank) for times in side) for side in sides
                    ]
                    yield row(f"{load_of}: p{rank}", "the plain server", *waits, None)


if __name__ == "__main__":
    plain_server(sys.argv[1], int(sys.argv[2]))
