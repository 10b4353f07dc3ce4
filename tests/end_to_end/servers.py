"""Servers for the tests that run in a network of their own, which has loopback alone."""

import contextlib
import json
import multiprocessing
import os
import re
import socket
import socketserver
import subprocess
import threading
import time

import psutil
import pyarrow.fs
import pytest

from tests.conftest import ROOT

KEY, SECRET = "made-up-key", "made-up-secret"
FORK = multiprocessing.get_context("fork")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def serving(arguments, port, folder):
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    assert up == {"lo"}, "These servers listen widely: run `make test-s3` or `make test-flink`"
    folder.mkdir(exist_ok=True)
    with open(folder / "log", "a") as log:
        environment = os.environ | {"TMPDIR": str(folder)}
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        yield process
    finally:
        process.kill()
        process.wait()


class Proxy(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, and counts the bytes in both directions.

    It answers a request itself where `refuse` gives a status for its head.
    """

    daemon_threads, request_queue_size, timeout = True, 128, 0.05

    def __init__(self, port, refuse):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.refuse, self.moved, self.done = port, refuse, FORK.Value("q"), FORK.Event()

    def serve(self):
        while not self.done.is_set():
            self.handle_request()

    def finish_request(self, client, address):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=self._pass_on, args=(client, server), daemon=True).start()
            self._pass_on(server, client)

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # What waits in this buffer when a client hangs up is counted, but was not sent.
            target.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)
            while data := source.recv(1 << 16):
                with self.moved.get_lock():
                    self.moved.value += len(data)
                head = re.match(rb"(?s)[A-Z]+ /\S* HTTP/1.1\r\n.*?\r\n\r\n", data)
                if head and (status := self.refuse(head[0].decode())):
                    # A server may quote the keys that it was given.
                    code = "AccessDenied" if status in (401, 403) else "Other"
                    body = f"<Error><Code>{code}</Code><Message>{SECRET}</Message></Error>"
                    answer = f"HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: {len(body)}"
                    source.sendall(f"{answer}\r\n\r\n{body}".encode())
                    while source.recv(1 << 20):
                        pass
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


class Store:
    """A server with the bucket `data` at `url`. `files` is a client that knows nothing of sparsefx."""

    def stop(self):
        self.stack.close()

    @contextlib.contextmanager
    def proxied(self, refuse=lambda head: None, runs_in=FORK.Process):
        """Arrow holds the GIL while it begins a download from GCS, so a thread cannot pass that on."""
        with Proxy(self.port, refuse) as proxy, pytest.MonkeyPatch.context() as patch:
            patch.setenv(self.endpoint_variable, f"http://127.0.0.1:{proxy.server_address[1]}")
            (server := runs_in(target=proxy.serve, daemon=True)).start()
            try:
                yield proxy
            finally:
                proxy.done.set()
                server.join()

    def put(self, name, data):
        with self.files.open_output_stream(f"data/{name}", compression=None) as file:
            file.write(data)

    def upload(self, folder, name):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder)}", path.read_bytes())

    def download(self, name, folder):
        """What a program that knows nothing of sparsefx finds."""
        for found in self.files.get_file_info(pyarrow.fs.FileSelector(f"data/{name}", recursive=True)):
            if found.is_file and "/.sparsefx/" not in found.path:
                (path := folder / found.path.removeprefix(f"data/{name}/")).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(self.files.open_input_file(found.path).read())
        return folder


class S3(Store):
    """SeaweedFS."""

    url, endpoint_variable = "s3://data", "AWS_ENDPOINT_URL"

    def __init__(self, folder):
        # It also has Unix sockets in /tmp, named for its ports, which two networks would share.
        self.folder, self.stack, self.port = folder, contextlib.ExitStack(), 10_000 + 4 * (os.getpid() % 2000)
        user = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))

    def start(self):
        command = [
            f"{ROOT}/.tools/s3/bin/weed",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
        ]
        command += ["-s3.config=users.json", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
        parts = ("s3", "master", "volume", "filer")
        command += [f"-{part}.port={self.port + i}" for i, part in enumerate(parts)]
        self.stack.enter_context(serving(command, self.port, self.folder))
        self.files = pyarrow.fs.S3FileSystem(
            endpoint_override=f"http://127.0.0.1:{self.port}", allow_bucket_creation=True, request_timeout=60
        )
        for attempt in range(60, -1, -1):
            try:
                self.files.create_dir("data")
                return self.put("ready", b"x" * 5000)
            except OSError:
                assert attempt, (self.folder / "log").read_text()[-2000:]
                time.sleep(1)


class GCS(Store):
    """fake-gcs-server. It keeps its objects in memory, since on disk it drops those that mark a folder."""

    url, endpoint_variable = "gcs://anonymous@data", "CLOUD_STORAGE_EMULATOR_ENDPOINT"

    def __init__(self, folder):
        self.folder, self.stack, self.port, self.saved = folder, contextlib.ExitStack(), 9000, {}

    def start(self):
        command = [
            f"{ROOT}/.tools/gcs/fake-gcs-server",
            "-backend=memory",
            "-scheme=http",
            "-log-level=error",
        ]
        command += ["-host=127.0.0.1", f"-port={self.port}", f"-public-host=127.0.0.1:{self.port}"]
        self.stack.enter_context(serving(command, self.port, self.folder))
        self.files = pyarrow.fs.GcsFileSystem(
            anonymous=True, endpoint_override=f"127.0.0.1:{self.port}", project_id="tests"
        )
        self.files.create_dir("data")
        for name, data in self.saved.items():
            self.put(name, data)

    def stop(self):
        found = self.files.get_file_info(pyarrow.fs.FileSelector("data", recursive=True))
        paths = [entry.path for entry in found if entry.is_file]
        self.saved = {path.removeprefix("data/"): self.files.open_input_file(path).read() for path in paths}
        super().stop()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    variables = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "EC2_METADATA_DISABLED": "true"}
    variables |= {"REGION": "us-east-1", "ENDPOINT_URL": f"http://127.0.0.1:{server.port}"}
    with pytest.MonkeyPatch.context() as patch, server.stack:
        for name, value in variables.items():
            patch.setenv(f"AWS_{name}", value)
        server.start()
        yield server


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    server = GCS(tmp_path_factory.mktemp("gcs"))
    with pytest.MonkeyPatch.context() as patch, server.stack:
        patch.setenv(server.endpoint_variable, f"http://127.0.0.1:{server.port}")
        server.start()
        yield server


@pytest.fixture(scope="session", params=["s3", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)
