import pytest

from sparsefx.components.sources.formats import FORMATS


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Puts the edges of blocks and batches inside small files."""
    # A reader that was first imported during the test would keep the small size for good.
    for known in FORMATS.values():
        known.load()
    for name, size in {
        "io.streams.BATCH_BYTES": 37,
        "sources.formats.npy.BATCH_BYTES": 100,
        "sources.formats.npz.BATCH_ENTRIES": 7,
        "sources.formats.npz.BATCH_ROWS": 5,
        "sources.matrices.BATCH_ENTRIES": 7,
        "sources.formats.tfrecord.BATCH_ROWS": 4,
    }.items():
        monkeypatch.setattr(f"sparsefx.components.{name}", size)
