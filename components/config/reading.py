"""A config file's text as plain data: YAML 1.2, within the stated limits."""

from typing import Any

from ruamel import yaml

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.components.io.decoding import Text
from sparsefx.schemas.errors import SparsefxValueError, printable


def read_yaml(path: str) -> Any:
    if not files.exists(path) or files.is_dir(path):
        raise SparsefxValueError(
            f"{path} is not a file.\n  Name a config, or write one with `sparsefx init`."
        )
    fix = "Move a config's long lists of words to files of their own."
    text = Text(path, open=files.open_read).whole(limits.CONFIG_BYTES, fix).decode()
    try:
        _check_size(text, path)
        return yaml.YAML(typ="safe", pure=True).load(text)
    except yaml.error.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = printable(str(error.problem).split(" with value")[0][:200])
        duplicate = isinstance(error, yaml.constructor.DuplicateKeyError)
        fix = (
            "Keep one of the two." if duplicate else "Check its quotes and brackets, and indent with spaces."
        )
        raise SparsefxValueError(f"{path}{line}: {problem}.\n  {fix}") from None
    except SparsefxValueError:
        raise
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        problem = printable(str(error).split("\n")[0][:200])
        raise SparsefxValueError(
            f"{path} is not valid YAML: {problem}.\n  Mend or quote that value."
        ) from None


def _check_size(text: str, path: str) -> None:
    """Counts depth and values on the stream of events, before an alias can multiply them."""
    anchored: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, yaml.events.CollectionStartEvent):
            opened.append((event.anchor, values))
            if event.anchor:
                anchored[event.anchor] = limits.CONFIG_VALUES  # An alias inside its own anchor has no end.
        elif isinstance(event, yaml.events.CollectionEndEvent):
            anchor, before = opened.pop()
            if anchor:
                anchored[anchor] = values - before
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.events.AliasEvent) else 1
        if len(opened) > limits.CONFIG_DEPTH or values > limits.CONFIG_VALUES:
            raise SparsefxValueError(
                f"{path}, line {event.start_mark.line + 1}: a config is limited to {limits.CONFIG_DEPTH} "
                f"levels and {limits.CONFIG_VALUES:,} values, with aliases expanded.\n  Simplify it."
            )
