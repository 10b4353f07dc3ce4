"""The data and the job that the benchmarks share: TF-IDF of a text, z-scores of numbers, and a label."""

import dataclasses
import gzip
import json
import os
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from sparsefx.pipeline.init.writing import SHARES

DATA = Path(os.environ.get("SPARSEFX_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
TERMS = 30_000
QUICK_ROWS = 3_000


@dataclasses.dataclass(frozen=True)
class Workload:
    csv: str
    text: str
    label: str
    numbers: tuple[str, ...]

    def table(self, quick: bool) -> pd.DataFrame:
        """The rows, under the names that all contestants use: `text`, `label`, `number_0`, …"""
        given = pd.read_csv(
            self.csv, dtype={self.text: str}, keep_default_na=False, nrows=QUICK_ROWS if quick else None
        )
        numbers = {f"number_{i}": pd.to_numeric(given[name]) for i, name in enumerate(self.numbers)}
        return pd.DataFrame({"text": given[self.text], "label": given[self.label], **numbers})


WORDNET = Workload(str(DATA / "wordnet" / "glosses.csv.gz"), "gloss", "lexfile", ("n_lemmas", "n_pointers"))


def dictionary(quick: bool) -> pd.DataFrame | None:
    """The entries of Debian's dict-gcide as such a table. No text is repeated to make it longer."""
    if not GCIDE.exists():
        print("Debian's dict-gcide is not installed, so its rows are left out.", file=sys.stderr)
        return None
    entries = gzip.decompress(GCIDE.read_bytes()).decode("latin-1").split("\n\n")
    texts = pd.Series([" ".join(entry.split()) for entry in entries[: QUICK_ROWS if quick else None]])
    return pd.DataFrame({"text": texts, "label": texts.index % 10, "number_0": texts.str.len()})


@dataclasses.dataclass(frozen=True)
class Job:
    """One CSV in a folder of its own, and the commands that turn it into TFRecords in `out`."""

    folder: Path
    rows: int
    numbers: tuple[str, ...]
    terms: int | None = TERMS
    vocabulary: Path | None = None
    split: bool = False
    """Whether the rows are divided as `init` proposes."""

    @classmethod
    def of(cls, table: pd.DataFrame, folder: Path, copies: int = 1, **options: Any) -> "Job":
        (folder / "data").mkdir(parents=True)
        body = table.to_csv(index=False, header=False).encode()
        with open(folder / "data" / "rows.csv", "wb") as file:
            file.writelines([",".join(table.columns).encode() + b"\n", *[body] * copies])
        return cls(folder, len(table) * copies, tuple(table.columns[2:]), **options)

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def ours(self) -> list[str]:
        words = {"kind": "text", "column": "text", "weighting": "tfidf"}
        words |= {"vocabulary": str(self.vocabulary)} if self.vocabulary else {"max_features": self.terms}
        features = {"words": words} | {name: {"kind": "dense", "scale": "z_score"} for name in self.numbers}
        config = {"input": "data/rows.csv", "features": features, "label": "label"}
        return run_command(config | ({"split": SHARES} if self.split else {}), self.folder)

    def script(self) -> list[str]:
        return self._peer("script")

    def sklearn_script(self) -> list[str]:
        return self._peer("sklearn_script")

    def stock_tfx(self, workers: int) -> list[str]:
        return [*self._peer("stock_tfx"), f"--workers={workers}"]

    def _peer(self, name: str) -> list[str]:
        command = [sys.executable, "-m", f"benchmarks.peers.{name}", str(self.folder / "data"), str(self.out)]
        command += [f"--split={json.dumps(SHARES)}"] * self.split
        if self.vocabulary:
            return [*command, f"--vocabulary={self.vocabulary}"]
        return command + [f"--terms={self.terms}"] * bool(self.terms)


def sparsefx(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("sparsefx")), *map(str, arguments)]


def run_command(config: dict[str, Any], folder: Path) -> list[str]:
    """Writes the config into `folder`. The command's output goes to `out` there."""
    (folder / "pipeline.yaml").write_text(json.dumps(config))
    return sparsefx("run", folder / "pipeline.yaml", "--out", folder / "out", "--no-cache")
