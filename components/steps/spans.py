"""Several folders of stock Examples, as the one folder that a step takes."""

from sparsefx.components.io import files

_LIST = "spans.json"


def write_spans(folder: str, spans: list[str]) -> None:
    files.write_json(files.join(folder, _LIST), spans)


def stock_splits(folder: str) -> dict[str, list[str]]:
    """The files of each split, span after span."""
    splits: dict[str, list[str]] = {}
    for span in files.read_json(path) if files.exists(path := files.join(folder, _LIST)) else [folder]:
        for name in files.list_dir(span):
            if name.startswith("Split-"):
                found = [files.join(span, name, file) for file in files.list_dir(files.join(span, name))]
                splits.setdefault(name.removeprefix("Split-"), []).extend(found)
    return splits
