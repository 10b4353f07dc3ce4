"""`predict`: any source through an exported model."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


Path = str | os.PathLike[str]


@overload
def predict(
    path: Path, data: Any, *, keep: Sequence[str] | None = None, out: None = None
) -> "pd.DataFrame": ...
@overload
def predict(path: Path, data: Any, *, keep: Sequence[str] | None = None, out: Path) -> int: ...
def predict(path: Path, data: Any, *, keep: Sequence[str] | None = None, out: Path | None = None) -> Any:
    """A row for each row of `data`: the kept columns, `label`, and `score_<class>` or `score`.

    Args:
        path: The folder that `export_model` wrote.
        data: A source, as under `input` in a config. For a model of one column, also that column alone.
        keep: The columns of `data` to put beside the answers. By default, those of the config's `keep`.
        out: A .parquet, .jsonl or .csv file to write in place of returning a DataFrame, in bounded memory.
            The result is then the number of rows.

    Example:
        >>> from sklearn.feature_extraction.text import CountVectorizer
        >>> from sklearn.naive_bayes import MultinomialNB
        >>> from sklearn.pipeline import make_pipeline
        >>> pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
        >>> export_model(pipeline.fit(["lost my card", "send money"], ["card", "transfer"]), "model")
        >>> predict("model", {"id": [7], "text": ["money"]}, keep=["id"]).round(2)
           id     label  score_card  score_transfer
        0   7  transfer         0.3             0.7
    """
    import pyarrow as pa

    from sparsefx.components.export.prediction_files import write_predictions, writer_of
    from sparsefx.components.records.columns import to_frame

    keep = [keep] if isinstance(keep, str) else keep
    if out is None:
        return to_frame(pa.concat_tables(_tables(path, data, keep, None), promote_options="permissive"))
    writer_of(out := files.absolute(out))
    return write_predictions(_tables(path, data, keep, out), out)


def _tables(path: Path, data: Any, keep: Sequence[str] | None, out: str | None) -> Iterator["pa.Table"]:
    from sparsefx.components.export.exported import ExportedModel
    from sparsefx.components.export.predictions import predictions
    from sparsefx.components.io.paths import source_files

    model = ExportedModel(files.absolute(path))
    with model.rows_of(data) as rows:
        if out and any(file == out or files.is_same(file, out) for file in source_files(rows.source)):
            raise SparsefxValueError(f"{out} is among the data.\n  Name another file for the predictions.")
        yield from predictions(model, rows, keep)
