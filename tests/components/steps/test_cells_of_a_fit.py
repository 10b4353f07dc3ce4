"""What a cell means: to a fit, and to the new data that is encoded by it."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparsefx.components.export.description import Description, FittedFeatures
from sparsefx.components.export.feeds import FeatureFeed
from sparsefx.components.export.new_rows import new_rows
from sparsefx.components.records.shards import read_contents
from sparsefx.components.records.vocabulary import read_terms
from sparsefx.components.steps.artifacts import FITTED
from sparsefx.components.steps.example_gen.contents import RawContents
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.schemas import SparsefxError
from tests.support import read_examples, run_step

DENSE, FILLED, CATEGORY = {"kind": "dense"}, {"kind": "dense", "missing": 0}, {"kind": "category"}
DECOMPOSED = unicodedata.normalize("NFD", "Café")


class Fit:
    """ExampleGen on a column `x`. A string is a file's text, in which ` / ` ends a line."""

    def __init__(self, folder, data, feature=DENSE, **config):
        self.folder, self.files, self.read = folder, 0, config.get("read", {})
        is_split = isinstance(data, dict) and "train" in data
        source = {name: self.source(data[name]) for name in data} if is_split else self.source(data)
        self.outputs, _ = run_step(ExampleGen, {"input": source, "features": {"x": feature}} | config, folder)
        self.contents = read_contents(self.outputs["examples"], RawContents, "")

    def source(self, data):
        if not isinstance(data, str):
            return pd.DataFrame({"x": data}) if isinstance(data, list | pd.Series | pd.Index) else data
        self.files += 1
        (path := self.folder / f"{self.files}.csv").write_text(data.replace(" / ", "\n") + "\n", "utf-8")
        return str(path)

    def raw(self, name="x", split="train"):
        return [row[name][0] for row in read_examples(self.outputs["examples"], split)]

    def terms(self, name):
        return read_terms(f"{self.outputs['vocabulary']}/{name}.txt")

    def new(self, data, **read):
        """The raw values of `x` as `predict` encodes them, or their ids."""
        stored = FittedFeatures(options={"x": self.contents.options["x"]}, layouts=self.contents.layouts)
        described = Description(format_version=2, inputs={}, targets=[], features=stored, read=self.read)
        feed = FeatureFeed(described, stored, f"{self.outputs['examples']}/{FITTED}")
        with new_rows(self.source(data), described, ["x"], read=read) as rows:
            (batch,) = rows.batches(["x"], types=feed.types)
            raw, (field,) = feed.tensors(batch)["x"], feed.features
        return (field.to_ids().graph(raw) if hasattr(field, "to_ids") else raw).numpy().tolist()


@pytest.fixture
def fit(tmp_path):
    def fit(*arguments, **config):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        return Fit(folder, *arguments, **config)

    return fit


GERMAN, ENGLISH = "x;y / 12,50;a / 1.234,50;b / 2.500;b", 'x,y / 12.50,a / "1,234.50",b / "2,500",b'


@pytest.mark.parametrize(
    "fitted, alone, other",
    [
        (GERMAN, "x;y / 2.500;b", "x;y / 2.500;b / 0.5;a"),
        (ENGLISH, 'x,y / "2,500",b', "x;y / 2,500;b / 0,5;a"),
    ],
)
def test_a_doubtful_number_is_read_as_the_fit_read_it_unless_its_file_shows_otherwise(
    fit, fitted, alone, other
):
    found = fit({"train": fitted, "eval": alone})
    assert (found.raw(), found.raw(split="eval")) == ([12.5, 1234.5, 2500], [2500])
    assert found.new(alone) == found.new(alone.replace(";", "\t")) == [2500]
    assert found.new([alone.split(" / ")[1][:-2].strip('"')]) == [2500]
    assert found.new(other) == [2.5, 0.5]


def test_a_workbook_s_own_fraction_is_no_thousand_beside_decimal_commas(fit, tmp_path):
    pd.DataFrame({"x": ["1.234,50", 2.125]}).to_excel(path := tmp_path / "a.xlsx", index=False)
    with pytest.raises(SparsefxError, match="read.decimal"):
        fit(path)
    assert fit(path, read={"decimal": ","}).raw() == [1234.5, 2.125]


def test_a_separator_that_the_fit_never_saw_is_refused(fit):
    with pytest.raises(SparsefxError, match=r'holds "2.125".*\n.*read.thousands'):
        fit("x;y / 12,5;a").new("x;y / 2.125;a")


@pytest.mark.parametrize(
    "table", ["price;x / 12,50;1.200", "price\tx / 12,50\t1.200", 'price,x / "12,50",1.200']
)
def test_a_table_of_decimal_commas_has_no_decimal_point(fit, table):
    with pytest.raises(SparsefxError, match="read.decimal"):
        fit(table)
    assert fit(table, read={"decimal": ","}).raw() == [1200]
    assert fit(table, {"kind": "dense", "column": ["x", "price"]}).raw() == [1200]


def test_each_column_keeps_its_own_marks_in_a_row_that_stands_alone(fit):
    found = fit("x;z / 1,5;0.5 / 2,125;2.125", {"kind": "dense", "column": ["x", "z"]})
    assert read_examples(found.outputs["examples"])[1]["x"] == [2.125, 2.125]
    assert [kind["decimal"] for kind in found.contents.layouts["x"]["types"].values()] == [",", "."]


def test_files_that_were_read_apart_must_agree_on_a_guess(fit):
    with pytest.raises(SparsefxError, match=r"1\.csv: .* no cell near them shows.*2\.csv.*\n.*read.decimal"):
        fit({"train": "x\ty / 2.500\ta", "eval": "x\ty / 1,5\ta"})


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (
            ["0", "$5.99", "0", "$1,037.00", "-$2", "$-3", "($4.50)", "$ (7)", " $ - "],
            [0, 5.99, 0, 1037, -2, -3, -4.5, -7, 0],
        ),
        (["$1,037", "$12"], [1037, 12]),
        (["357 €", "1.037,50\xa0€", "€2.000"], [357, 1037.5, 2000]),
        (["CHF 1'200.50", "(CHF 3)"], [1200.5, -3]),
        (["(60)", "60", "(1,200.5)"], [-60, 60, -1200.5]),
        (["18.2%", "-3 %", "0"], [18.2, -3, 0]),
        (["2h 50m", "5m", "19h", "0", "1 day 2 hours", "PT1M30S"], [10_200, 300, 68_400, 0, 93_600, 90]),
        (
            ["0 days 00:11:47", "-1 days +23:59:58.500000", "1 day, 0:00:01", "100:00:00"],
            [707, -1.5, 86_401, 360_000],
        ),
    ],
)
@pytest.mark.parametrize("feature", [DENSE, FILLED])
def test_money_percentages_brackets_and_durations_are_numbers(fit, cells, numbers, feature):
    found = fit(cells, feature)
    assert found.raw() == pytest.approx(numbers)
    assert [found.new([cell])[0] for cell in cells[:3]] == pytest.approx(numbers[:3])


@pytest.mark.parametrize(
    "cell", ["19M", "12kg", "19m", "1990s", "5-10", "<5", "0.75-", "½", "１２", "$5%", "(5", "0x10"]
)
@pytest.mark.parametrize("feature", [DENSE | {"missing": "mean"}, {"kind": "bucket", "boundaries": [1]}])
def test_a_cell_with_a_digit_is_never_filled(fit, cell, feature):
    with pytest.raises(SparsefxError, match='line 3: column "x" holds "[^"]*", which'):
        fit(f"x,y / 0,a / {cell},a / n/a,a", feature)


def test_a_column_has_one_unit(fit):
    for data in (["$5", "5 €"], ["5%", "$5"], ["2h", "5"], {"train": "x / $5", "eval": "x / £5"}):
        with pytest.raises(SparsefxError, match="which has another unit than"):
            fit(data)
    dollars, plain = fit(["$5"]), fit(["0.5"])
    assert (dollars.new(["7"]), plain.new(["$7"])) == ([7], [7])
    for found, cell in [(dollars, "€7"), (plain, "50%"), (plain, "2h")]:
        with pytest.raises(SparsefxError, match=f'holds "{cell}", and the fit had'):
            found.new([cell])


def test_a_column_of_words_is_not_filled_whole(fit):
    with pytest.raises(SparsefxError, match='holds "yes", and no cell of it holds a number'):
        fit(["", "yes", "no"], FILLED)


@pytest.mark.parametrize("marks", [["-999", "0000-00-00"], {"x": [-999], "day": ["0000-00-00"]}])
def test_a_data_set_names_its_own_gaps(fit, marks):
    features = {"x": DENSE | {"missing": 7}, "day": {"kind": "datetime", "missing": "median"}}
    table = "x,day / -999,0000-00-00 / -999.0,1970-01-02 / -9990, 0000-00-00"
    found = fit(table, features=features, read={"na_values": marks})
    assert (found.raw(), found.raw("day")) == ([7, 7, -9990], [-(2**63), 86_400 * 10**6, -(2**63)])
    assert found.new([-999, 1]) == found.new([-999.0, 1.0]) == found.new(["-999", "1"]) == [7, 1]
    assert found.new("x / -999 / 1 / 99", na_values=["99"]) == [7, 1, 7]


def test_gaps_of_a_misspelt_column_are_refused(fit):
    with pytest.raises(SparsefxError, match='na_values: the input has no column "xx"'):
        fit([1], read={"na_values": {"xx": ["1"]}})


@pytest.mark.parametrize(
    "cells, dtype",
    [
        ([1_700_000_000.5, 1_700_000_010.5], "string"),
        ([1.7e9, 1.7e9 + 10], "string"),
        ([0.1, 0.2, 1234.56], "float32"),
        ([41.8781, 41.9742, 41.7868], "float32"),
        ([123_456.78] * 2, "float32"),
        ([0.3, 0.1 + 0.2], "float32"),
    ],
)
def test_only_what_float32_would_blur_is_stored_with_all_its_digits(fit, cells, dtype):
    found = fit(cells)
    assert found.contents.layouts["x"]["dtype"] == dtype
    assert list(map(float, found.raw())) == (cells if dtype == "string" else np.float32(cells).tolist())


def test_an_outlier_that_no_scale_sees_does_not_cost_the_others_their_digits(fit):
    cells = [1_700_000_000.5, 1_700_000_010.5, 9e12]
    apart, clipped = (
        fit(cells, split_at={"column": "x", "eval": 2e9}),
        fit(cells, DENSE | {"clip": [0, 1_700_000_020]}),
    )
    assert list(map(float, apart.raw())) == list(map(float, clipped.raw()[:2])) == cells[:2]


def test_new_fractions_among_large_integers_keep_their_digits(fit):
    assert fit([16_000_000, 16_000_020]).new([16_000_010.25]) == [16_000_010.25]


def test_quartiles_that_are_close_together_keep_their_digits(fit):
    cells = [0.0, *(1.7e9 + np.arange(9))]
    assert list(map(float, fit(cells, DENSE | {"scale": "robust"}).raw())) == cells


def test_a_bucket_sees_the_number_that_the_file_holds(fit):
    feature, cells = {"kind": "bucket", "boundaries": [0.1, 0.7, 1_000_000]}, [0.1, 0.7, 999_999.99, 1e6]
    wide, narrow = fit(cells, feature), fit([0.1, 0.7, 5.5], feature)
    assert [found.contents.layouts["x"]["dtype"] for found in (wide, narrow)] == ["string", "float32"]
    assert wide.new(cells) == narrow.new(cells) == [1, 2, 2, 3]
    times = (1.7e9 + np.arange(8) / 2).tolist()
    assert fit(times, {"kind": "bucket", "bins": 4}).new(times) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_raw_feature_loses_no_digit_and_hides_no_gap(fit):
    ids, raw = [str(10**20 + 1), str(10**20 + 2)], {"kind": "raw"}
    assert fit(" / ".join(["x", *ids]), raw).raw() == [id.encode() for id in ids]
    with pytest.raises(SparsefxError, match="has gaps.*\n.*sparse: true"):
        fit("x,y / 1700000000,a / ,b", raw)
    with pytest.raises(SparsefxError, match="too close together for float32"):
        fit([1.7e9 + 0.5, 1.7e9 + 10], raw)


def test_durations_are_seconds_in_any_unit(fit):
    durations = pd.Series(pd.to_timedelta([1, 2, 3], "s"))
    found = fit(durations)
    assert found.raw() == [1, 2, 3]
    for new in (durations.astype("m8[us]"), durations.astype(str), durations.astype(object), [1, 2, 3]):
        assert found.new(new) == [1, 2, 3]
    assert found.new(pa.table({"x": pa.array([1500], pa.duration("ms"))})) == [1.5]


@pytest.mark.parametrize("form", ["frame", "parquet", "feather", "csv"])
def test_a_period_is_its_start(fit, tmp_path, form):
    frame = pd.DataFrame({"x": pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M"), "y": 0})
    if form != "frame":
        getattr(frame, f"to_{form}")(path := tmp_path / f"periods.{form}")
    found = fit(frame if form == "frame" else path, {"kind": "datetime", "missing": 0})
    assert found.raw() == pd.to_datetime(["2024-01-01", None, "2024-03-01"]).as_unit("us").asi8.tolist()


@pytest.mark.parametrize("more", [{}, {"hash_buckets": 1000}])
def test_the_fit_decides_once_whether_a_category_is_numbers(fit, more):
    versions = fit("x / 2.7 / 3.1 / beta", CATEGORY | more)
    assert len({*versions.new("x / 3.1"), *versions.new("x / 3.10")}) == 2
    assert versions.new([3.1]) == versions.new("x / 3.1")
    for numbers in (fit("x / 1 / 2", CATEGORY | more), fit("x / 1 / 2.5 / NA", CATEGORY | more)):
        assert numbers.new("x / 01 / +1 / 1.0 /  1 ") == numbers.new("x / 1") * 4 != numbers.new("x / 3") * 4
    codes = fit("x / 007 / 7", CATEGORY | more)
    assert len(set(codes.new("x / 007 / 7 / 07"))) == 3


@pytest.mark.parametrize("more", [{}, {"hash_buckets": 1000}])
@pytest.mark.parametrize("fitted, new", [("Café", DECOMPOSED), (DECOMPOSED, "Café")])
def test_a_category_is_found_in_its_other_unicode_form(fit, more, fitted, new):
    found = fit([fitted, "Cafe"], CATEGORY | more)
    assert found.new([new]) == found.new([fitted]) != found.new(["Cafe"])


def test_a_word_in_two_unicode_forms_is_one_value(fit):
    found = fit(["Café", DECOMPOSED, "Tea"], CATEGORY | {"min_frequency": 2})
    assert (found.terms("x"), found.new(["Café", DECOMPOSED, "Tea"])) == (["Café"], [0, 0, 1])


def test_a_category_is_found_with_other_spaces_unless_the_fit_had_both(fit):
    found = fit([" Private", "a", "a "], CATEGORY)
    assert found.new(["Private", "Private\xa0", "a", "a ", " a", " "]) == [0, 0, 1, 2, 1, 3]


@pytest.mark.parametrize("more, zone", [({}, None), ({}, "America/New_York"), ({"hash_buckets": 1000}, None)])
def test_a_time_is_one_category_in_a_frame_and_in_its_csv(fit, more, zone):
    frame = pd.DataFrame({"x": pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:30"]).tz_localize(zone)})
    table = frame.to_csv(index=False).strip()
    for found in (fit(frame, CATEGORY | more), fit(table, CATEGORY | more)):
        assert found.new(table) == found.new(frame)
        assert len({*found.new(table), *found.new("x / 2024-01-02")}) == 3


def test_times_with_different_offsets_keep_their_own_clocks_in_memory(fit):
    cells = ["2024-01-05T20:00:00-05:00", "2024-07-05T20:00:00-04:00"]
    found = fit(cells, {"kind": "datetime"})
    assert found.new({"x": tuple(map(datetime.datetime.fromisoformat, cells))}) == found.raw()
    assert [time // 3_600_000_000 % 24 for time in found.raw()] == [20, 20]


def labelled(*labels):
    return " / ".join(["x,y", *(f'0,"{label}"' if "," in label else f"0,{label}" for label in labels)])


@pytest.mark.parametrize(
    "labels, kept",
    [(["10.5", "3.25", "NA"], [10.5, 3.25]), (["cat", "dog", "nan"], [0, 1]), (["['a']", "nan"], None)],
)
def test_a_gap_word_is_no_label(fit, labels, kept):
    with pytest.raises(SparsefxError, match="so the row has no label.\n.*bad_rows: skip.*`vocabulary`"):
        fit(labelled(*labels), label="y")
    found = fit(labelled(*labels), label="y", read={"bad_rows": "skip"})
    assert found.raw("y") == kept if kept else found.terms("y") == ["a"]


def test_a_gap_word_is_a_class_only_where_a_vocabulary_lists_it(fit):
    with pytest.raises(SparsefxError, match="so the row has no label"):
        fit(labelled("EU", "NA"), label="y", features={"x": DENSE, "y": CATEGORY})
    features = {"x": DENSE, "y": CATEGORY | {"vocabulary": ["EU", "NA"]}}
    assert fit(labelled("EU", "NA"), label="y", features=features).raw("y") == [0, 1]
    assert fit(labelled("+", "-", "none", "unknown"), label="y").raw("y") == [0, 1, 2, 3]


@pytest.mark.parametrize("labels", [["0", "1", "0", "unknown"], ["1.5", "2.5", "3.5", "pending"]])
def test_a_stray_word_makes_no_classes_of_numbers(fit, labels):
    with pytest.raises(SparsefxError, match=f'line 5: column "y" holds "{labels[-1]}", and most labels are'):
        fit(labelled(*labels), label="y")


def test_one_word_is_one_class(fit):
    found = fit(labelled("spam", "spam ", "\xa0spam", "Café", DECOMPOSED), label="y")
    assert (found.terms("y"), found.raw("y")) == (["Café", "spam"], [1, 1, 1, 0, 0])


@pytest.mark.parametrize("labels", [["042", "42"], ["01", "001"], ["01", "1"]])
def test_codes_that_a_number_would_merge_are_classes(fit, labels):
    assert fit({"train": labelled(labels[0]), "eval": labelled(labels[1])}, label="y").terms("y") == labels


def test_labels_that_are_written_with_zeros_or_units_are_numbers(fit):
    assert fit(labelled("01", "02", "10"), label="y").raw("y") == [1, 2, 10]
    assert fit(labelled("$1,037.50", "$5"), label="y").raw("y") == [1037.5, 5]
