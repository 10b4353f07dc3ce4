"""`init` on tables in the styles of real ones. Each has columns that must not be taken for its traps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparsefx.components.columns.hashing import hash_texts
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.components.steps.example_gen.splitting import assign_splits
from sparsefx.pipeline.init import write_config
from sparsefx.schemas import SparsefxError
from tests.pipeline.test_init import comments, in_empty_folder, init, is_said, kinds  # noqa: F401
from tests.support import command, read_examples, run_step, write_csv

ROWS = 1500


@pytest.fixture
def random():
    return np.random.default_rng(0)


def save(columns, name="rows.csv", **options):
    pd.DataFrame(columns).to_csv(name, index=False, **options)
    return name


def popular(random, count, rows=ROWS):
    shares = random.lognormal(0, 1.2, count)
    return random.choice(np.arange(1, count + 1), rows, p=shares / shares.sum())


def times(random, first, last):
    ends = (pd.Timestamp(end).value // 10**9 for end in (first, last))
    return pd.Series(pd.to_datetime(random.integers(*ends, ROWS), unit="s")).dt


def marked(values, mark, every=10):
    return [mark if row % every == 3 else value for row, value in enumerate(values)]


def texts(random, rows):
    return [" ".join(f"word{n}" for n in random.integers(0, 50, 8)) for _ in range(rows)]


def stored(split="train"):
    outputs, _ = run_step(ExampleGen, "pipeline.yaml", Path.cwd() / "steps")
    return read_examples(outputs["examples"], split)


@pytest.mark.parametrize("column", ["text", "title", "case_id"])
def test_what_stands_twice_stays_in_one_split(random, column):
    once = {
        "text": texts(random, 200),
        "case_id": random.permutation(200) * 7,
        "y": random.integers(0, 2, 200),
    }
    once |= {"number": np.arange(200) + 0.5, "title": [f"film {n}" for n in range(200)]}
    table = pd.DataFrame(once)[[column, "number", "y"]]
    config = init(save(pd.concat([table, table]).assign(row=range(400))), label="y", run=False)
    train, held = ({row["number"][0] for row in stored(split)} for split in ("train", "eval"))
    assert config["split_by"] == column and len(held) > 20 and not train & held


@pytest.mark.parametrize(("more", "split_by"), [({}, None), ({"id": range(200)}, "id")])
def test_texts_that_differ_or_are_few_do_not_decide_the_split(random, more, split_by):
    columns = {
        "text": texts(random, 200),
        "topic": texts(random, 12) * 16 + texts(random, 8),
        "n": [1, 2] * 100,
    }
    assert init(save(columns | more), run=False).get("split_by") == split_by


def test_columns_that_give_the_label_away_are_left_out(random):
    y = random.random(ROWS) < 0.05
    clicked = times(random, "2017-11-06", "2017-11-09").strftime("%Y-%m-%d %H:%M:%S")
    columns = {
        "label_text": np.where(y, "installed", "did not"),
        "attributed_time": clicked.where(y),
        "strong": np.where(random.random(ROWS) < 0.99, y, ~y),
        "margin": y * 10 + random.random(ROWS),
        "stars": 3 * y + random.integers(1, 3, ROWS),
        "label": y * 1,
    }
    assert list(init(save(columns), label="label")["features"]) == ["strong", "margin", "stars"]
    assert is_said(
        '"label_text": it gives the label away: it is "label" in another form',
        '"attributed_time": it gives the label away: "label" decides whether it is empty',
        'each of its values goes with one value of "label"',
    )


def test_the_only_feature_stays_although_it_gives_the_label_away():
    assert kinds(init(save({"x": ["a", "b"] * 20, "y": [0, 1] * 20}), label="y")) == {"x": "category"}
    assert is_said("No other column is a feature, but it gives the label away")


def test_codes_are_told_from_amounts(random):
    codes = {name: random.integers(1, 300, ROWS) for name in ("ip", "os", "app", "channel", "flight_number")}
    codes |= {"C14": 15_000 + popular(random, 100), "place": 17_031_081_500 + 101 * popular(random, 30)}
    codes |= {"StockCode": marked(popular(random, 90), "85123A")}
    codes |= {"diagnosis": [f"V{n}" if n < 9 else f"{n}.01" for n in random.integers(1, 99, ROWS)]}
    hours = np.where(
        random.random(ROWS) < 0.8, random.choice([20, 30, 40, 50], ROWS), np.arange(ROWS) % 80 + 1
    )
    amounts = {
        "time_on_site": random.integers(1, 600, ROWS),
        "n_app": random.poisson(4, ROWS),
        "reviews": random.lognormal(3, 2, ROWS).astype(int),
        "work": hours,
        "built": (2010 - random.exponential(30, ROWS)).astype(int),
        "gdp": random.lognormal(23, 2, ROWS).astype(int),
        "revenue": random.integers(10**8, 10**9, ROWS),
        "gain": random.choice([0, 0, 0, 2174, 5178, 14084], ROWS),
    }
    ids = {"tweet": random.integers(10**17, 10**18, ROWS), "trace": random.integers(0, 2**63, ROWS)}
    config = init(save(codes | amounts | ids))
    assert kinds(config) == dict.fromkeys(codes, "category") | dict.fromkeys(amounts, "dense")
    assert config["keep"] == list(ids)


def test_users_and_items_without_a_header(random):
    ratings = {"user": random.integers(1, 200, ROWS), "item": popular(random, 900)}
    ratings |= {
        "stars": random.integers(1, 11, ROWS) / 2,
        "at": random.integers(874_724_710, 893_286_638, ROWS),
    }
    found = kinds(init(save(ratings, header=False, sep="\t"), label="column_3"))
    assert list(found.values()) == ["category", "category", "datetime", "dense"]
    people = {"age": random.integers(18, 90, ROWS), "pay": random.lognormal(10, 1, ROWS).astype(int)}
    assert set(kinds(init(save(people, header=False), config="people.yaml")).values()) == {"dense"}


@pytest.mark.parametrize(
    ("values", "is_scaled"),
    [
        ([0.5, 1.25], True),
        (range(18, 90), True),
        (["$5", "$7"], True),
        ([0, 1], False),
        (range(77), False),
        ("ab", False),
    ],
)
def test_a_label_of_amounts_is_scaled_and_one_of_classes_is_not(random, values, is_scaled):
    config = init(save({"x": random.normal(size=ROWS), "y": random.choice(list(values), ROWS)}), label="y")
    assert config["features"].get("y") == ({"kind": "dense", "scale": "z_score"} if is_scaled else None)


@pytest.mark.parametrize(("share", "stratify"), [(0.02, "y"), (0.3, None)])
def test_a_rare_class_is_stratified(random, share, stratify):
    columns = {
        "id": range(ROWS),
        "x": random.normal(size=ROWS),
        "y": np.where(random.random(ROWS) < share, "a", "b"),
    }
    config = init(save(columns), label="y")
    assert (config.get("stratify"), config.get("split_by")) == (stratify, None if stratify else "id")


def test_dirty_categories_get_characters_and_very_many_ids_the_labels_mean(random):
    ranks, trades = ["Senior", "Junior", "Lead", "Chief", "Acting"], ["Nurse", "Clerk", "Driver", "Engineer"]
    titles = [f"{rank} {trade} {grade}" for rank in ranks for trade in trades for grade in ("I", "II", "III")]
    columns = {
        "job": random.choice(titles, 9000),
        "town": [f"Town {n}" for n in random.integers(0, 60, 9000)],
    }
    columns |= {"shop": [f"s{n}" for n in random.integers(0, 3000, 9000)], "y": random.integers(0, 2, 9000)}
    config = init(save(columns), label="y")
    assert config["features"]["job"]["analyzer"] == "char_wb" and "split_by" not in config
    assert kinds(config) == {"job": "text", "town": "category", "shop": "target"}
    assert kinds(init("rows.csv", config="unlabelled.yaml", run=False))["shop"] == "category"


def test_a_request_may_have_a_gap_where_the_data_had_none(random):
    columns = {
        "n": random.integers(0, 500, ROWS),
        "flag": [0, 1] * (ROWS // 2),
        "at": times(random, "2019", "2021").date,
    }
    features = init(save(columns))["features"]
    assert [feature["missing"] for feature in features.values()] == ["mean"] * 3


def test_clocks_durations_and_money(random):
    at, minutes = times(random, "2019-03", "2019-07"), random.integers(5, 1800, ROWS)
    clocks = {"departs": "%H:%M", "lands": "%I:%M %p", "stamp": "%Y%m%d%H%M%S", "log": "%d/%b/%Y:%H:%M:%S %z"}
    columns = {name: at.tz_localize("UTC").dt.strftime(format) for name, format in clocks.items()}
    numbers = {
        "flown": [f"{n // 60}h {n % 60}m" for n in minutes],
        "taxi": pd.to_timedelta(minutes, unit="s").astype(str),
        "duration": [f"00:{n // 60:02d}:{n % 60:02d}" for n in minutes],
        "price": [f"${n * 2.5:,.2f}" for n in minutes],
        "load": [f"{n / 20}%" for n in minutes],
    }
    others = {
        "band": random.choice(["18-24", "25-34", "65+"], ROWS),
        "decade": random.choice(["1980s", "1990s"], ROWS),
        "stops": random.choice(["0", "1", "2", "3", "4", "5+"], ROWS),
        "bags": [f"{n % 40}kg" for n in minutes],
    }
    mixed = {"paid": [f"{'$€'[n % 2]}{n}" for n in minutes]}
    features = init(save(columns | numbers | others | mixed), run=False)["features"]
    assert {name: features[name]["format"] for name in clocks} == clocks
    assert features["departs"]["parts"] == ["hour", "minute"]
    assert {features[name]["kind"] for name in others} == {"category"}
    assert is_said('Without the units of cells such as "', '"paid": rows.csv, line', "another unit")
    for row in stored()[:20]:
        (seconds,) = row["taxi"]
        assert [row[name] for name in ("flown", "duration", "price")] == [
            [60 * seconds],
            [seconds],
            [2.5 * seconds],
        ]


def test_dates_in_two_forms_or_with_a_wrong_one(random):
    at = times(random, "2020", "2023")
    iso, short = at.strftime("%Y-%m-%d"), at.strftime("%d/%m/%y")
    columns = {
        "two": ["25/12/2021", *iso[1:-1], "03/04/2021"],
        "unclear": [*iso[1:], "03/04/2021"],
        "impossible": [*iso[1:], "2021-02-30"],
        "short": ["31/02/21", *short[1:]],
        "dotted": at.strftime("%d.%m.%y"),
    }
    config = init(save(columns))
    formats = [config["features"][name].get("format") for name in columns]
    assert formats == [["iso", "%d/%m/%Y"], None, None, "%d/%m/%y", "%d.%m.%y"]
    wrong = {"unclear": ["03/04/2021"], "impossible": ["2021-02-30"], "short": ["31/02/21"]}
    assert config["read"] == {"na_values": wrong} and is_said('"2021-02-30" in "impossible"')


def test_years_of_two_digits(random):
    born = times(random, "1940", "2004")
    columns = {
        "either": ["24/01/15", "23/12/25"] * (ROWS // 2),
        "born": born.strftime("%d/%m/%y"),
        "expires": times(random, "2030", "2060").strftime("%d/%m/%y"),
    }
    assert list(init(save(columns), run=False)["features"]) == ["born", "expires"]
    assert is_said(
        'day and year could be swapped. Add it as {kind: datetime, format: "%d/%m/%y"} or', '"%y/%m/%d"'
    )
    assert is_said("taken for 1940 to 2003. For another century, set `last_year`", "taken for 2030 to 2059")
    assert {row["born"][0] // 10**6 for row in stored()} <= set(born.normalize().astype("int64") // 10**9)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_marks_of_gaps_are_named(random, name):
    days = times(random, "2010", "2020").strftime("%Y-%m-%d")
    with_marks = {
        "age": (random.integers(18, 90, ROWS), -999),
        "depth": (random.normal(0, 20, ROWS), -999.25),
        "answer": (random.integers(1, 6, ROWS), 99),
        "days_since": (random.integers(1, 400, ROWS), -1),
        "income": (random.integers(900, 9000, ROWS).astype(str), "Refused"),
        "joined": (days, "0000-00-00"),
        "ends": (days, "9999-12-31"),
    }
    honest = {
        "celsius": random.integers(-1, 35, ROWS),
        "score": random.integers(0, 100, ROWS),
        "balance": random.integers(-999, 999, ROWS),
        "vote": random.integers(-1, 2, ROWS),
        "shop_id": marked(random.integers(0, 9, ROWS), -999),
    }
    table = pd.DataFrame({column: marked(*pair) for column, pair in with_marks.items()} | honest)
    table.to_parquet(name) if name.endswith("parquet") else save(table)
    config = init(name)
    assert config["read"] == {"na_values": {column: [str(mark)] for column, (_, mark) in with_marks.items()}}
    assert all("missing" in config["features"][column] for column in with_marks)
    assert is_said('`na_values` takes "-999" in "age" for a gap') and "Numbers from 18 to 89" in comments()


@pytest.mark.parametrize(
    ("labels", "gap"),
    [(["cat", "dog"], ""), (["cat", "dog"], "NA"), ([1.5, 2.5], "unknown"), ([1.5, 2.5], -999)],
)
def test_rows_without_a_label_are_skipped_and_counted(random, labels, gap):
    columns = {"x": random.random(100), "y": marked(labels * 50, gap)}
    assert init(save(columns), label="y", run=False)["read"]["bad_rows"] == "skip"
    assert is_said("leaves out 10 rows with no label", "rows.csv, line 5")
    assert len(stored() + stored("eval")) == 90


def test_classes_that_are_numbers_but_for_one(random):
    assert (
        kinds(init(save({"x": random.random(60), "y": ["0", "1", "2", "3+"] * 15}), label="y"))["y"]
        == "category"
    )


def test_amounts_with_one_wrong_cell_are_no_classes(random):
    path = save({"x": random.random(60), "y": ["<5", *range(59)]})
    with pytest.raises(SparsefxError, match=r'(?s)line 2: column "y" holds "<5".*--read'):
        init(path, label="y")
    write_config([path], "y", "pipeline.yaml", read={"na_values": ["<5"]})
    assert len(stored() + stored("eval")) == 59


def test_a_total_is_left_out_only_if_every_file_has_one():
    columns = {"shop": [*"abc" * 10, "Total"], "sold": [*range(3)] * 10 + [30]}
    config = init(write_csv("a.csv", columns), write_csv("b.csv", columns), run=False)
    assert config["read"] == {"footer_rows": 1} and is_said("the last row, which is a total")
    assert len(stored() + stored("eval")) == 60
    with pytest.raises(SparsefxError, match=r"a.csv ends in a total, and \S*c.csv does not"):
        init(
            "a.csv",
            write_csv("c.csv", {name: cells[:-1] for name, cells in columns.items()}),
            config="c.yaml",
        )


def test_a_refusal_that_names_a_key_of_read_can_be_mended_in_init():
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet in ("2023", "2024"):
            pd.DataFrame({"x": [1.5, 2.5]}).to_excel(book, sheet_name=sheet, index=False)
    refused = command("init", "book.xlsx")
    assert refused.returncode == 2 and "--read sheet=" in refused.stderr
    assert command("init", "book.xlsx", "--read", "sheet=2024").returncode == 0
    assert len(stored()) == 2


STYLES = [
    *(
        "{n}",
        "{n}.5",
        "{n},5",
        "{n},{n:03d}",
        "{n}.{n:03d}",
        "${n}.99",
        "{n} €",
        "({n})",
        "{n}%",
        "{n}m",
        "{n}h 5m",
    ),
    *(
        "{n}kg",
        "{d}:{n:02d}",
        "{n}:{d:02d}:00",
        "2021-03-{d:02d}",
        "{d}/03/21",
        "03/{d}/2021 10:00",
        "{d} May 2020",
    ),
    *(
        "202103{d:02d}",
        "16{n:08d}",
        "0{n}",
        "w{n}",
        "a b w{n} c{d}",
        "a|w{d}",
        "[{n}, {d}]",
        "['w{d}']",
        "true",
        "",
    ),
]
DIRT = [
    "",
    " ",
    "NA",
    "-",
    "?",
    "unknown",
    "oops",
    "-999",
    "0",
    "0000-00-00",
    "2021-02-30",
    "<5",
    "$1",
    "inf",
    "1e40",
]


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.slow)])
def test_whatever_is_written_runs(seeds):
    for seed in seeds:
        random = np.random.default_rng(seed)
        rows, columns = random.choice([3, 25, 200]), {}
        for name in ("y", "date", "id", "duration", "user", *"abcdefghijklmno"):
            styles = random.choice(STYLES, 2)
            cells = [
                styles[int(random.random() < 0.03)].format(n=random.integers(60), d=random.integers(1, 29))
                for _ in range(rows)
            ]
            dirt, share = random.choice(DIRT, random.integers(1, 3)), random.choice([0, 0.02, 0.2, 0.9])
            columns[name] = np.where(random.random(rows) < share, random.choice(dirt, rows), cells)
        path = save(columns, f"{seed}.csv", sep=random.choice([",", ";"]))
        try:
            init(path, label="y", config=f"{seed}.yaml", run=False)
        except SparsefxError as error:
            assert any(cause in str(error) for cause in ("label", 'column "y"', "--read quote"))
        else:
            run_step(ExampleGen, f"{seed}.yaml", Path.cwd() / f"steps{seed}")


def test_a_decimal_mark_that_only_a_left_out_column_shows_is_written_down():
    units = [f"{n // 1000}.{n % 1000:03}" for n in range(1200, 9000, 173)]
    assert init(save({"rate": "1,5", "units": units}, sep=";"))["read"] == {"decimal": ","}
    assert {row["units"][0] for row in stored() + stored("eval")} == set(range(1200, 9000, 173))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_columns_side_by_side_get_what_each_gets_alone(random, name):
    numbers, whole = random.normal(size=60).round(2).astype(str), random.integers(1, 90, 60).astype(str)
    columns = {
        "fractions": numbers,
        "others": numbers[::-1],
        "age": whole,
        "height": marked(whole, ""),
        "gaps": marked(numbers, "NA"),
        "words_for_gaps": marked(numbers, "refused"),
        "price": [f"${cell}" for cell in whole],
        "weight": marked(whole, "none"),
        "late": marked(numbers, "1.5x", 50),
        "early": ["1.5x", *numbers[1:]],
        "team": [f"team{int(cell) % 5}" for cell in whole],
        "lap": [f"{cell} min" for cell in whole],
        "day": times(random, "2020", "2024").strftime("%Y-%m-%d")[:60],
        "typed": random.normal(size=60),
        "typed_gaps": marked(random.normal(size=60), None),
    }

    def said(names):
        table = pd.DataFrame(columns)[names].assign(anchor=np.arange(60) % 3)
        table.to_csv(name, index=False) if name.endswith("csv") else table.to_parquet(name)
        write_config([name], None, "pipeline.yaml")
        lines = Path("pipeline.yaml").read_text().split("\nfeatures:\n")[1].split("\n\n")[0].splitlines()
        Path("pipeline.yaml").unlink()
        return set(lines)

    together = said(list(columns))
    assert together == set().union(*(said([column]) for column in columns))
    assert any('Left out "early"' in line and '"1.5x", which is not a number' in line for line in together)


def test_a_long_text_is_hashed_whole_to_tell_whether_it_can_divide_the_rows(random):
    # One text is in many rows, so `eval` gets its share only if that one falls to `train`.
    usuals = ["so " * 80 + f"long {number}" for number in range(30)]
    in_train = assign_splits(hash_texts(pa.array(usuals)), {"train": 0.8, "eval": 0.2}, 0) == 0
    for number, usual in enumerate(usuals):
        path = f"{number}.yaml"
        write_config([save({"text": [usual] * 100 + texts(random, 150)})], None, path)
        assert ("\nsplit_by: text" in Path(path).read_text()) == in_train[number]
    assert not in_train.all()
