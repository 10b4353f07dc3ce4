"""What Beam's arguments ask for, read without importing Beam."""

import argparse
import os
from collections.abc import Sequence

from sparsefx.schemas.errors import SparsefxValueError, quote

_LOCAL = {"direct", "switchingdirect", "fnapi"}


def is_local(beam_args: Sequence[str]) -> bool:
    """Whether the steps run in this process. Refuses the runners and modes that are not safe."""
    if isinstance(beam_args, str):
        raise SparsefxValueError(f"beam_args is the string {quote(beam_args)}.\n  Pass a list of arguments.")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner", nargs="?", default="direct")
    parser.add_argument("--direct_running_mode", nargs="?", default="in_memory")
    given, _ = parser.parse_known_args(list(beam_args))
    runner = str(given.runner).rpartition(".")[2].lower().removesuffix("runner")
    if runner == "dask":
        raise SparsefxValueError(
            "DaskRunner cannot run tf.Transform, and gives wrong results for pipelines with two outputs.\n"
            "  Use FlinkRunner, or `--workers N` on one machine."
        )
    if runner in _LOCAL and given.direct_running_mode != "in_memory":
        raise SparsefxValueError(
            f"--direct_running_mode={given.direct_running_mode} opens ports without authentication on every "
            "interface.\n  Use `--workers N`, which needs none."
        )
    return runner in _LOCAL


def thread_count(workers: int | None, beam_args: Sequence[str]) -> int:
    """The threads of one Beam worker. A cluster's workers are many already, and get one each."""
    if workers is not None and (type(workers) is not int or not 1 <= workers <= 1024):
        raise SparsefxValueError(f"workers is {quote(workers)}.\n  Give a whole number from 1 to 1024.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    local = is_local(beam_args)
    return workers or (min(cores, 16) if local else 1)
