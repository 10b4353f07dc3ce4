"""Data whose headers, terms and labels are markup, styles and terminal escapes."""

from tests.support import command, write_csv

IMAGE = "<img src=leak.png onerror=document.title='ran'>"
SCRIPT = "</code></style><script>document.title='ran'</script>"
TERMINAL = "[bold red]x[/] :smile: \x1b[2J\x1b]0;t\x07\u202e"
LONG = "w" * 300
LABEL = "<b>intent<i> [red]"


def make_hostile_output(folder):
    def write(name, labels, channels, rows=120):
        columns = {
            "a text": [
                f"{IMAGE} {LONG} {{{{7*7}}}} word{i % 70} of {name}" if i % 10 else "" for i in range(rows)
            ],
            "渠道": [channels[i % len(channels)] for i in range(rows)],
            "1: a/b$\x1b": [
                "n/a" if i == 100 else (i % 7) * 1.5 + 100 * (name == "test") for i in range(rows)
            ],
            LABEL: [labels[i % len(labels)] for i in range(rows)],
        }
        write_csv(folder / f"{name}.csv", columns)

    write("train", [SCRIPT, TERMINAL, LONG], [IMAGE, "web"])
    write("test", [SCRIPT, TERMINAL, IMAGE], [IMAGE, "fax"])
    write("new", [SCRIPT, "other"], [IMAGE, "post"])
    _succeed(folder, "init", "train.csv", "test.csv", "--label", LABEL)
    config = folder / "pipeline.yaml"
    config.write_text(
        config.read_text().replace("weighting: tfidf", r"weighting: tfidf, token_pattern: '\S+'")
    )
    _succeed(folder, "run", "pipeline.yaml")
    _succeed(folder, "apply", "out", "new.csv", "--out", "applied")
    return folder


def _succeed(folder, *arguments):
    done = command(*arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
