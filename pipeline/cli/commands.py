"""The `sparsefx` command. Each command imports what it needs, so that `--help` answers at once."""

import contextlib
import errno
import functools
import gc
import importlib.util
import itertools
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import click

from sparsefx.schemas.errors import SparsefxError, printable, quote

_debug = click.option("--debug", is_flag=True, help="Show tracebacks and the libraries' logs.")
_read = click.option(
    "--read",
    multiple=True,
    metavar="KEY=VALUE",
    help="A key of `read`, in place of the detected or fitted one. Repeatable.",
)
_data_and_beam_args = click.argument("data", nargs=-1, required=True, metavar="DATA... [-- BEAM_ARGS...]")
_ORCHESTRATOR = click.Choice(["direct", "tfx"])


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sparsefx")
@_debug
def cli(debug: bool) -> None:
    """Turn text, tables and scipy matrices into tf.data datasets of sparse and dense tensors."""


class _Worrying(str):
    """A command's output that also makes it exit with 3, so that a scheduler stops."""


def _command(function: Callable[..., str | None]) -> Any:
    """A command that prints what it returns. A user's mistake exits with 2, and anything else with 1."""

    @functools.wraps(function)
    def guarded(debug: bool, **arguments: Any) -> None:
        from .terminal import reporting, say

        debug = debug or click.get_current_context().find_root().params["debug"]
        try:
            with reporting(debug):
                result = function(**arguments)
        except (Exception, KeyboardInterrupt) as error:
            if debug:
                traceback.print_exc()
            say("error: ", _explain(error))
            sys.exit(2 if isinstance(error, SparsefxError) else 1)
        if result is not None:
            click.echo(result)
        if isinstance(result, _Worrying):
            sys.exit(3)

    return cli.command()(_debug(guarded))


def _explain(error: BaseException) -> str:
    if isinstance(error, SparsefxError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "interrupted. Earlier output is whole, and the next run goes on from the finished steps."
    if os.strerror(errno.ENOSPC) in str(error):
        return "the disk is full. Earlier output is whole.\n  Free some space, and run again."
    first_line = str(error).strip().split("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}\n  `--debug` shows the traceback."


@_command
@click.argument("config")
@click.argument("beam_args", nargs=-1, metavar="[-- BEAM_ARGS...]")
@click.option("--out", default="out", metavar="DIR", show_default=True, help="The output folder.")
@click.option("--orchestrator", type=_ORCHESTRATOR, default="direct", show_default=True)
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Threads. The default is one a core.")
@click.option("--no-cache", is_flag=True, help="Run every step, and delete what is left of earlier runs.")
def run(
    config: str, beam_args: tuple[str, ...], out: str, orchestrator: str, workers: int, no_cache: bool
) -> str:
    """Run the pipeline that CONFIG describes."""
    from sparsefx.pipeline.running import run as run_pipeline
    from sparsefx.pipeline.summary import summarize

    if beam_args and not beam_args[0].startswith("-"):
        raise SparsefxError(
            f"unexpected argument {beam_args[0]}.\n  Name one config, and the folder with --out."
        )
    run_pipeline(
        config, out, orchestrator=orchestrator, workers=workers, beam_args=beam_args, cache=not no_cache
    )
    return summarize(out)


@_command
@click.option("--out", default="out", metavar="DIR", show_default=True, help="The output folder.")
@click.option("--orchestrator", type=_ORCHESTRATOR, help="The default is tfx, where TFX is installed.")
def demo(out: str, orchestrator: str | None) -> None:
    """Run a pipeline on scipy's and scikit-learn's docstrings, and train a model on it."""
    from .demo import run_demo

    run_demo(out, orchestrator)


@_command
@click.argument("data", nargs=-1)
@click.option("--label", metavar="COLUMN", help="The column that a model is to predict.")
@click.option(
    "--config", default="pipeline.yaml", metavar="FILE", show_default=True, help="The file to write."
)
@click.option("--header/--no-header", default=None, help="Whether tables begin with their column names.")
@click.option("--schema", is_flag=True, help="Print the config's JSON Schema, and write nothing.")
@_read
def init(
    data: tuple[str, ...],
    label: str | None,
    config: str,
    header: bool | None,
    schema: bool,
    read: tuple[str, ...],
) -> str:
    """Look at DATA, and write a config that runs as it is."""
    if schema:
        from sparsefx.components.config.json_schema import SCHEMA_FILE

        return SCHEMA_FILE.read_text("utf-8").rstrip()
    from sparsefx.pipeline.init import write_config

    return write_config(data, label, config, header, _read_keys(read))


@_command
@click.argument("folder", metavar="DIR")
@click.option("--split", metavar="NAME", help="Show this split alone.")
@click.option("--rows", type=click.IntRange(0), default=0, metavar="N", help="Show the first N rows too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@click.option("--check", is_flag=True, help="Exit with 3 if there is anything to worry about.")
def inspect(folder: str, split: str | None, rows: int, as_json: bool, check: bool) -> str:
    """Show the splits, specs, sparsity and label balance of the output in DIR."""
    from .inspect import inspect_folder

    text, is_worrying = inspect_folder(folder, split, rows, as_json)
    return _Worrying(text) if check and is_worrying else text


@_command
@click.argument("fitted", metavar="DIR")
@_data_and_beam_args
@click.option("--out", required=True, metavar="DIR2", help="The folder for the result.")
@click.option("--split", metavar="NAME", help="The name of its split. The default is apply, or a free name.")
@click.option("--append", is_flag=True, help="Keep the other splits of DIR2.")
@click.option("--overwrite", is_flag=True, help="Replace whatever splits DIR2 has.")
@_read
def apply(fitted: str, data: tuple[str, ...], out: str, read: tuple[str, ...], **options: Any) -> str:
    """Put new DATA through the pipeline that was fitted in DIR."""
    from sparsefx.pipeline.applying import apply as apply_pipeline
    from sparsefx.pipeline.summary import summarize

    paths, beam_args = _apart(data)
    apply_pipeline(fitted, paths, out, read=_read_keys(read), beam_args=beam_args, **options)
    return summarize(out)


@_command
@click.argument("model")
@_data_and_beam_args
@click.option(
    "--out",
    required=True,
    metavar="PATH",
    help="A .parquet, .jsonl or .csv file, or with BEAM_ARGS a folder.",
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="A column to put beside the answers. Repeatable."
)
@click.option(
    "--top-k", type=click.IntRange(1), metavar="N", help="Give the N best classes, not every score."
)
@_read
def predict(
    model: str,
    data: tuple[str, ...],
    out: str,
    keep: tuple[str, ...],
    top_k: int | None,
    read: tuple[str, ...],
) -> str:
    """Put DATA through the MODEL that export_model wrote."""
    from sparsefx.components.export.new_rows import FileName
    from sparsefx.pipeline import predicting

    paths, beam_args = _apart(data)
    files, keys = [*map(FileName, paths)], _read_keys(read)
    rows = predicting.predict(
        model, files, keep=keep or None, out=out, read=keys, top_k=top_k, beam_args=beam_args
    )
    return f"{rows:,} row{'s' * (rows != 1)} in {out}"


@_command
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--label", multiple=True, metavar="COLUMN", help="The true answers. The default is the config's."
)
@click.option("--weight", metavar="COLUMN", help="The rows' weights. The default is the config's.")
@click.option(
    "--split", metavar="NAME", help="Where DATA is an output folder or a config: which of its splits."
)
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Give the figures for its values too. Repeatable."
)
@click.option("--against", metavar="MODEL", help="A model to compare with. Exit with 3 if clearly worse.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@click.option("--out", metavar="PAGE.html", help="Write a page too.")
@_read
def evaluate(model: str, data: tuple[str, ...], as_json: bool, read: tuple[str, ...], **options: Any) -> str:
    """Say how good MODEL is on the labelled rows of DATA."""
    from sparsefx.components.export.new_rows import FileName
    from sparsefx.pipeline import evaluating

    evaluation = evaluating.evaluate(model, [*map(FileName, data)], read=_read_keys(read), **options)
    text = json.dumps(evaluation.to_dict(), indent=1) if as_json else str(evaluation)
    return _Worrying(text) if evaluation.is_worse else text


@_command
@click.argument("model")
@click.option("--name", help="The model's name in the URLs. The default is that of its folder.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8501, show_default=True, help="0 is any free one."
)
def serve(model: str, name: str | None, host: str, port: int) -> None:
    """Answer TF Serving's REST requests with MODEL, or its highest version. It has no authentication."""
    if not all(map(importlib.util.find_spec, ("orjson", "starlette", "uvicorn"))):
        raise SparsefxError("`serve` needs the extra of that name.\n  Install sparsefx as `sparsefx[serve]`.")
    from sparsefx.components.io import files
    from sparsefx.components.server import app

    from .terminal import say

    path = files.absolute(model)
    name = os.path.basename(path) if name is None else name
    if not name or "/" in name:
        raise SparsefxError(f"a model cannot be named {quote(name)}.\n  Give a --name without a slash.")
    app.serve(path, name, host, port, functools.partial(say, ""))


def _apart(arguments: tuple[str, ...]) -> tuple[list[str], tuple[str, ...]]:
    """Splits the data from Beam's arguments. Click drops the `--`, but a flag can only come after it."""
    paths = list(itertools.takewhile(lambda argument: not argument.startswith("--"), arguments))
    if not paths:
        raise SparsefxError("no data is named.\n  Put its files before the `--`.")
    return paths, arguments[len(paths) :]


def _read_keys(pairs: tuple[str, ...]) -> dict[str, Any]:
    """A value is text where its key takes text, as in `sheet=2024`, and else YAML, as in `columns=[a, b]`."""
    from ruamel import yaml

    from sparsefx.components.sources.options import ReadOptions

    keys: dict[str, Any] = {}
    for key, mark, value in (pair.partition("=") for pair in pairs):
        if not mark:
            raise SparsefxError(f"--read {printable(key)} has no value.\n  Write it as in --read sheet=2024.")
        try:
            keys[key] = getattr(ReadOptions.parse({key: value}), key)
        except SparsefxError:
            keys[key] = value
            with contextlib.suppress(yaml.YAMLError):
                keys[key] = yaml.YAML(typ="safe", pure=True).load(value) if value else value
    return keys


@_command
@click.argument("folder", metavar="DIR")
def verify(folder: str) -> str:
    """Check every file of the output, model or predictions in DIR against its manifest."""
    from .verify import verify as verify_folder

    return verify_folder(folder)


def main() -> None:
    # The imports make millions of objects and no garbage, and collecting after every 700 costs seconds.
    gc.set_threshold(200_000, 20, 100)
    if {"run", "apply"} & set(sys.argv[1:3]):
        # tf.Transform sets this anyway. Set first, it saves TensorFlow importing Keras 3, which no step uses.
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    try:
        cli(prog_name="sparsefx")
    finally:
        gc.freeze()
