"""What both scripts are told, and how they read their rows."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--terms", type=int)
    parser.add_argument("--vocabulary", type=lambda path: Path(path).read_text("utf-8").split())
    parser.add_argument("--split", type=json.loads, help="each split's share, with `train` first")
    given = parser.parse_args()
    given.out.mkdir()
    return given


def read_splits(given: argparse.Namespace) -> dict[str, pd.DataFrame]:
    table = pd.read_csv(given.data / "rows.csv", dtype={"text": str}, keep_default_na=False)
    if not given.split:
        return {"train": table}
    drawn = np.random.default_rng(0).choice(len(given.split), len(table), p=list(given.split.values()))
    return {split: table[drawn == i] for i, split in enumerate(given.split)}
