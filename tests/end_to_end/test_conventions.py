"""A row means the same in training, alone, and in other company, whatever convention its table follows."""

import random
import unicodedata

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from sparsefx.pipeline import apply, export_model, predict, run
from tests.support import assert_close, read_all

ROWS = 24
SHOPS = ["Café", "Private", "Zoë & Co", "한글"]
SCALED = {"kind": "dense", "scale": "z_score", "missing": "mean"}
NUMBERED = {"kind": "category", "output": "number"}


class Convention:
    def __init__(self, draw):
        self.draw = draw
        self.decimal, self.thousands = draw.choice([".,", ",.", ",.", ", ", ".'"])
        self.delimiter = draw.choice(";\t" if self.decimal == "," else ",;\t")
        self.space = draw.choice(["", " "]) * (self.delimiter == ";")
        self.money = draw.choice(["{}", "${}", "{} €", "CHF {}"])
        self.negative = draw.choice(["-{}", "({})"])
        self.gap = draw.choice(["", "NA", "-999"])
        self.form = draw.choice(["NFC", "NFD"])
        self.time = draw.choice(["%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M %z"])
        self.zone = draw.choice(["America/New_York", "Asia/Kolkata", "Europe/Berlin"])
        self.timezone = draw.choice([None, "Asia/Tokyo"])

    def number(self, value, digits, unit="{}"):
        if np.isnan(value):
            return self.gap
        text = f"{abs(value):,.{digits * (value % 1 != 0)}f}"
        text = unit.format(text.translate({ord(","): self.thousands, ord("."): self.decimal}))
        return self.negative.format(text) if value < 0 else text

    def cells(self, row):
        minutes = f"{row.length // 60}h {row.length % 60}m".removeprefix("0h ")
        return {
            "price": self.number(row.price, 2, self.money),
            "weight": self.number(row.weight, 3),
            "share": self.number(row.share, 1, "{}%"),
            "stamp": self.number(row.stamp, 1),
            "length": minutes,
            "shop": unicodedata.normalize(self.form, row.shop),
            "version": row.version,
            "when": row.when.strftime(self.time),
        }

    def write(self, path, table):
        rows = [list(table), *(self.cells(row).values() for row in table.itertuples())]
        quoted = ([f'"{cell}"' if self.delimiter in cell else cell for cell in row] for row in rows)
        path.write_text("".join((self.delimiter + self.space).join(row) + "\n" for row in quoted), "utf-8")
        return path


def random_table(draw, zone):
    def column(first, *others):
        """The first rows leave no doubt of the marks. Each of the others could be read in two ways alone."""
        return [*first, *(draw.choice(others)() for _ in range(ROWS - len(first)))]

    def whole():
        return float(draw.randint(-9999, 9999))

    times = pd.to_datetime([draw.randint(16 * 10**8, 18 * 10**8) // 60 * 60 for _ in range(ROWS)], unit="s")
    return pd.DataFrame(
        {
            "price": column([1234.5, np.nan], whole, whole, lambda: draw.randint(1, 10**6) / 100),
            "weight": column([1234.125, 2500.0], whole, lambda: draw.randint(1001, 9999) / 1000),
            "share": column([18.2], lambda: draw.randint(0, 1000) / 10, lambda: np.nan),
            "stamp": column([], lambda: 1.7e9 + draw.randint(0, 99) / 2),
            "length": column([170, 5], lambda: draw.randint(1, 200)),
            "shop": column(SHOPS, lambda: draw.choice(SHOPS)),
            "version": column(["beta", "3.1", "3.10"], lambda: draw.choice(["3.1", "3.10", "2.500"])),
            "when": times.tz_localize("UTC").tz_convert(zone),
        }
    )


def by_other_means(table, convention):
    numbers = table[["price", "weight", "share", "stamp", "length"]] * [1, 1, 1, 1, 60]
    scaled = StandardScaler().fit_transform(SimpleImputer().fit_transform(numbers))
    clock = table["when"].dt.tz_convert(convention.timezone or convention.zone).dt
    shops = table["shop"].map(lambda shop: unicodedata.normalize(convention.form, shop))
    return dict(zip(numbers, scaled.T, strict=True)) | {
        "late": np.digitize(table["stamp"], [1.7e9 + 20.25]),
        "shop": pd.factorize(shops, sort=True)[0],
        "version": pd.factorize(table["version"], sort=True)[0],
        "when": np.stack([clock.weekday, clock.hour, table["when"].astype("int64") // 10**9], 1).astype(
            np.float32
        ),
    }


def request(table, convention, inputs):
    """Numbers as numbers, and the other cells as they were written, but in the other Unicode form."""
    cells = pd.DataFrame(convention.cells(row) for row in table.itertuples())
    cells["shop"] = [
        unicodedata.normalize("NFD" if convention.form == "NFC" else "NFC", x) for x in cells["shop"]
    ]
    numbers = table.assign(length=60 * table["length"]).fillna(-999 if convention.gap == "-999" else np.nan)
    return {
        name: tf.constant((cells if form["dtype"] == "string" else numbers)[name].to_numpy(), form["dtype"])
        for name, form in inputs.items()
    }


@pytest.mark.filterwarnings("ignore::sparsefx.schemas.SparsefxWarning")
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 12))])
def test_a_row_gives_its_training_features_alone_and_in_any_company(tmp_path, seed):
    convention = Convention(draw := random.Random(seed))
    table = random_table(draw, convention.zone)
    when = {
        "format": convention.time,
        "timezone": convention.timezone,
        "parts": ["weekday", "hour", "seconds"],
    }
    features = dict.fromkeys(["price", "weight", "share", "stamp", "length"], SCALED) | {
        "late": {"kind": "bucket", "column": "stamp", "boundaries": [1.7e9 + 20.25], "output": "number"},
        "shop": NUMBERED,
        "version": NUMBERED,
        "when": {"kind": "datetime", **when},
    }
    config = {"input": convention.write(tmp_path / "train.csv", table), "features": features}
    result = run(config | {"read": {"na_values": ["-999"]}}, tmp_path / "out")
    trained, expected = read_all(result.out), by_other_means(table, convention)
    for name in features:
        assert_close(trained[name], expected[name], 1e-5)

    groups = [[row] for row in range(ROWS)] + [draw.sample(range(ROWS), draw.randint(2, 5)) for _ in range(8)]
    paths = [convention.write(tmp_path / f"{n:02}.csv", table.iloc[rows]) for n, rows in enumerate(groups)]
    order, applied = np.concatenate(groups), read_all(apply(result.out, paths, tmp_path / "new").out, "apply")
    serving, inputs = tf.saved_model.load(str(result.out / "serving")), result.manifest["serving"]["inputs"]
    served = [serving.transform(request(table.iloc[rows], convention, inputs)) for rows in groups]
    for name in features:
        assert_close(applied[name], trained[name][order])
        assert_close(np.concatenate([answer[name] for answer in served]), trained[name][order])

    given = {name: keras.Input(trained[name].shape[1:], name=name) for name in features}
    model = keras.Model(given, keras.layers.concatenate([keras.layers.Flatten()(x) for x in given.values()]))
    export_model(model, tmp_path / "model", features=result.out, as_features=True, sample=config["input"])
    side_by_side = np.column_stack([trained[name] for name in features])
    assert_close(predict(tmp_path / "model", paths).to_numpy(), side_by_side[order])
