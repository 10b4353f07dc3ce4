"""Servers for the tests that run in a network of their own, which has loopback alone."""

import contextlib
import json
import os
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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


class Meter(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, and counts the bytes in both directions."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.counts = port, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, address):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=self._pass_on, args=(client, server), daemon=True).start()
            self._pass_on(server, client)

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                self.counts.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


class S3:
    """SeaweedFS, with the bucket `data`."""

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
            endpoint_override=f"http://127.0.0.1:{self.port}", allow_bucket_creation=True
        )
        for attempt in range(60, -1, -1):
            try:
                self.files.create_dir("data")
                return self.put("ready", b"x" * 5000)
            except OSError:
                assert attempt, (self.folder / "log").read_text()[-2000:]
                time.sleep(1)

    def stop(self):
        self.stack.close()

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
