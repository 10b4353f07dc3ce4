import json
import subprocess
import sys

import pytest

from sparsefx.components.records.folder import check_ours, claim, replace_content
from sparsefx.schemas import SparsefxError
from sparsefx.schemas.manifest import Manifest


def replace(out, source, name):
    with claim(str(out)):
        replace_content(str(out), {name: str(source)}, Manifest.empty())


@pytest.mark.parametrize("from_inside", [False, True])
def test_our_files_are_replaced_and_the_users_stay(tmp_path, monkeypatch, from_inside):
    out, source = tmp_path / "out", tmp_path / "source"
    source.write_text("data")
    replace(out, source, "episodes/old")
    (out / "models").mkdir()
    (out / "models" / "mine.keras").write_text("weights")
    if from_inside:
        monkeypatch.chdir(out)

    replace(out, source, "examples/new")

    assert sorted(p.name for p in out.iterdir()) == [".sparsefx", "examples", "manifest.json", "models"]
    assert (out / "models" / "mine.keras").read_text() == "weights"
    assert sorted(p.name for p in tmp_path.iterdir()) == ["out", "source"]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("thesis.txt", "", "did not write"),
        ("manifest.json", '{"name": "an extension"}', "did not write"),
        ("manifest.json", '{"format_version": 1}', "not from sparsefx"),
        ("manifest.json", json.dumps({"format_version": 99}), "format_version 99"),
    ],
)
def test_a_folder_of_someone_elses_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(SparsefxError, match=message):
        check_ours(str(tmp_path))


def test_a_second_process_is_refused_also_after_the_folder_was_swapped(tmp_path):
    out, source = tmp_path / "out", tmp_path / "source"
    source.write_text("data")
    code = f"from sparsefx.components.records.folder import claim\nwith claim({str(out)!r}): pass"
    with claim(str(out)):
        replace(out, source, "examples/new")
        refused = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Another run is writing" in refused.stderr
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
