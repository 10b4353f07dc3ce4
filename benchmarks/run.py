"""Measures sparsefx against its peers, and prints Markdown tables."""

import argparse
import compileall
import concurrent.futures
import importlib
import inspect
import json
import multiprocessing
import os
import sys
import time
import traceback
from pathlib import Path

from .timing import ROOT
from .workload import WORDNET, Workload

TOPICS = (
    *("end_to_end", "stock", "tables", "width", "scaling", "growth", "startup", "vectorize", "records"),
    *("loading", "memory", "serving", "export", "server", "scores", "trees", "embeddings", "means", "drift"),
)


def measure_topic(topic: str, quick: bool, workload: Workload, path: Path) -> None:
    """Saves each row as it comes, so that a run that is cut short keeps what it has."""
    measure = importlib.import_module(f"benchmarks.{topic}").measure
    takes_workload = "workload" in inspect.signature(measure).parameters
    rows = []
    try:
        for row in measure(quick, workload) if takes_workload else measure(quick):
            # The targets are for the full sizes.
            rows.append(row | {"target": None} if quick else row)
            path.write_text(json.dumps(rows, indent=1, default=float))
    except FileNotFoundError as error:
        if takes_workload or workload == WORDNET:
            raise
        print(f"{topic} is left out: it measures on {error.filename}, not on --csv.", file=sys.stderr)


def format_tables(rows: list[dict]) -> str:
    """Those that have rows: against peers, against itself, and against stated bounds."""
    tables = []
    for name, (header, rule, cells_of) in _TABLES.items():
        cells = [cells_of(row) for row in rows if row.get("table", "peers") == name]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in own) + " |" for own in cells]
        tables += ["\n".join([header, rule, *lines])] * bool(lines)
    return "\n\n".join(tables)


def _peer_cells(row: dict) -> list[str]:
    """The ratio is theirs to ours, so more is better."""
    ratio, least = row["theirs"] / row["ours"] if row["ours"] > 0 else None, row["target"]
    return [row["what"], row["against"], *_costs(row), _times(ratio), _times(least), _met(ratio, least)]


def _growth_cells(row: dict) -> list[str]:
    ratio, most = row["ours"] / row["theirs"], row["target"]
    return [row["what"], row["against"], *_costs(row), _times(ratio), _times(most), _met(most, ratio)]


def _bound_cells(row: dict) -> list[str]:
    return [row["what"], *_costs(row), _met(row["target"] and row["theirs"], row["ours"])]


_TABLES = {
    "peers": (
        "| what | against | ours | theirs | ratio | target | met |",
        "|---|---|--:|--:|--:|--:|---|",
        _peer_cells,
    ),
    "growth": (
        "| load | against | its cost | the other's | ratio | at most | met |",
        "|---|---|--:|--:|--:|--:|---|",
        _growth_cells,
    ),
    "bounds": ("| what | cost | bound | met |", "|---|--:|--:|---|", _bound_cells),
}


def _costs(row: dict) -> list[str]:
    return [_cost(row[side], row["unit"]) for side in ("ours", "theirs")]


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{_digits(ratio)}×"


def _met(more: float | None, less: float | None) -> str:
    return "" if more is None or less is None else "yes" if more >= less else "no"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cost(value: float, unit: str) -> str:
    return f"{_digits(value * 1000)} ms" if unit == "s" and abs(value) < 0.1 else f"{_digits(value)} {unit}"


def _parse() -> tuple[argparse.Namespace, Workload]:
    parser = argparse.ArgumentParser("python -m benchmarks.run", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, one run each, and no targets")
    parser.add_argument(
        "--only", nargs="+", choices=TOPICS, default=TOPICS, metavar="TOPIC", help=", ".join(TOPICS)
    )
    parser.add_argument("--saved", action="store_true", help="print the saved rows, and measure nothing")
    parser.add_argument(
        "--results", type=Path, default=ROOT / "bench-results", metavar="DIR", help="where rows are saved"
    )
    parser.add_argument("--csv", metavar="FILE", help="in place of WordNet's glosses")
    parser.add_argument("--text", metavar="COLUMN")
    parser.add_argument("--label", metavar="COLUMN", help="a column of classes")
    parser.add_argument("--numbers", metavar="A,B", default="")
    given = parser.parse_args()
    if not any((given.csv, given.text, given.label, given.numbers)):
        return given, WORDNET
    if not (given.csv and given.text and given.label):
        parser.error("--csv, --text and --label go together")
    workload = Workload(
        os.path.abspath(given.csv), given.text, given.label, tuple(filter(None, given.numbers.split(",")))
    )
    try:
        workload.table(quick=True)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read those columns of {given.csv}: {error}")
    return given, workload


def main() -> None:
    given, workload = _parse()
    name = "default" if workload == WORDNET else Path(workload.csv).stem
    folder = given.results / (name + "-quick" * given.quick)
    folder.mkdir(parents=True, exist_ok=True)
    paths = {topic: folder / f"{topic}.json" for topic in given.only}
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The peers' libraries come with their bytecode, and so does an installed sparsefx.
    for package in ("components", "pipeline", "schemas"):
        compileall.compile_dir(ROOT / package, quiet=1)
    failed = []
    for topic, path in {} if given.saved else paths.items():
        start = time.monotonic()
        path.unlink(missing_ok=True)
        # A process for each topic, so that none inherits another's imports, threads or memory.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            if error := pool.submit(measure_topic, topic, given.quick, workload, path).exception():
                traceback.print_exception(error)
                failed.append(topic)
        print(f"{topic}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(
        format_tables(
            [row for path in paths.values() if path.exists() for row in json.loads(path.read_text())]
        )
    )
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
