"""What to tell someone who asks for TFX and does not have it."""

import importlib.util

from sparsefx.schemas.errors import SparsefxValueError


def has_tfx() -> bool:
    return importlib.util.find_spec("tfx") is not None


def require_tfx() -> None:
    if not has_tfx():
        raise SparsefxValueError(
            "TFX is not installed.\n"
            "  Install sparsefx with its [tfx] extra. On Linux with a glibc before 2.39, see "
            "docs/troubleshooting.md.\n  Or use the direct orchestrator, which needs no TFX."
        )
