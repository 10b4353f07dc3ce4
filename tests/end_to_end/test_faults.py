import os
import random
import resource
import signal
import subprocess
import time

import pytest

from sparsefx.components.runtime import runner
from sparsefx.pipeline import run
from sparsefx.pipeline.cli.verify import verify
from tests.support import LOOPBACK, SPARSEFX, command, read_all, watching, write_csv

CONFIG = "input: a.csv\nfeatures:\n  t: {kind: text, weighting: tfidf}\n  n: {kind: dense}\n"


def write_data(folder, version, rows=3000):
    write_csv(folder / "a.csv", {"t": [f"w{i} v{version}" for i in range(rows)], "n": [version] * rows})


def version_of(out, rows=3000):
    """Which data the folder was made from. Its every part must agree."""
    verify(str(out))
    (version,) = {*read_all(out)["n"], *read_all(out, stage="raw")["n"]}
    assert len(read_all(out)["n"]) == rows
    assert (out / "vocabulary/t.txt").read_text().startswith(f"v{version:.0f}\n")
    return version


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    write_data(tmp_path, 0)
    run(tmp_path / "c.yaml", tmp_path / "out")
    return tmp_path


def start(folder, *more):
    return subprocess.Popen(
        [SPARSEFX, "run", "c.yaml", *more],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.slow
def test_a_failed_run_and_ctrl_c_leave_the_old_result_and_the_next_run_goes_on(folder):
    write_csv(folder / "a.csv", {"t": ["ab"], "n": ["n/a"]})
    failed = command("run", "c.yaml", cwd=folder)
    assert (
        failed.returncode == 2
        and failed.stderr.startswith("error: ")
        and len(failed.stderr.splitlines()) == 2
    )
    assert version_of(folder / "out") == 0

    write_data(folder, 1)
    process = start(folder)
    assert process.stderr.readline().startswith("ExampleGen: done")
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1] and process.returncode == 1
    assert version_of(folder / "out") == 0
    assert command("run", "c.yaml", cwd=folder).stderr.startswith("ExampleGen: cached")
    assert version_of(folder / "out") == 1


def test_a_retried_bundle_duplicates_no_row(folder, monkeypatch):
    each = runner.Runner.each
    monkeypatch.setattr(
        runner.Runner, "each", lambda *given: each(*given[:4], lambda x: [given[4](x), given[4](x)][1])
    )
    write_data(folder, 1)
    assert run(folder / "c.yaml", folder / "out").manifest["splits"]["train"]["rows"] == 3000
    assert version_of(folder / "out") == 1


def test_a_failure_at_any_file_of_the_publication_leaves_one_whole_result(folder, monkeypatch):
    write_data(folder, 1)
    link, versions = os.link, []
    for allowed in range(0, 200, 7):
        left = iter(range(allowed))

        def failing(source, target, left=left, **options):
            if (
                "Transform" not in str(target)
                and "ExampleGen" not in str(target)
                and next(left, None) is None
            ):
                raise KeyboardInterrupt
            link(source, target, **options)

        with monkeypatch.context() as patch:
            patch.setattr(os, "link", failing)
            try:
                run(folder / "c.yaml", folder / "out")
            except KeyboardInterrupt:
                versions.append(version_of(folder / "out"))
    assert len(versions) > 3 and set(versions) == {0}
    assert version_of(folder / "out") == 1


@pytest.mark.slow
def test_writes_that_fail_leave_the_old_result(folder):
    write_data(folder, 1)
    for limit in (1_000, 30_000, 100_000):
        limited = command(
            "run",
            "c.yaml",
            cwd=folder,
            preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
        )
        assert limited.returncode == 1 and "Traceback" not in limited.stderr
        assert version_of(folder / "out") == 0
    assert command("run", "c.yaml", cwd=folder).returncode == 0
    assert version_of(folder / "out") == 1


@pytest.mark.slow
@pytest.mark.parametrize("orchestrator, kills", [("direct", 12), ("tfx", 6)])
def test_sigkill_at_any_moment_leaves_the_old_result_or_the_new(folder, orchestrator, kills):
    arguments, addresses = ("--orchestrator", orchestrator, "--workers", "2"), set()
    began = time.monotonic()
    process = start(folder, *arguments, "--no-cache")
    with watching([process.pid], addresses):
        process.communicate()
    assert process.returncode == 0 and addresses <= LOOPBACK
    seconds, chance, last = time.monotonic() - began, random.Random(0), 0
    for version in range(1, kills + 1):
        write_data(folder, version)
        process = start(folder, *arguments)
        # The files are written late, after the imports, so most kills fall there.
        time.sleep(seconds * ((version - chance.random()) / kills) ** 0.4)
        process.kill()
        process.communicate()
        found = version_of(folder / "out")
        assert found in (last, version)
        last = found
    assert command("run", "c.yaml", *arguments, cwd=folder).returncode == 0
    assert version_of(folder / "out") == kills
