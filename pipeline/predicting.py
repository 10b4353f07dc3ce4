"""`predict`: any source through an exported model."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def predict(path: str | os.PathLike[str], data: Any, *, keep: Sequence[str] | None = None) -> "pd.DataFrame":
    """A row for each row of `data`: the kept columns, `label`, and `score_<class>` or `score`.

    Args:
        path: The folder that `export_model` wrote.
        data: A source, as under `input` in a config. For a model of one column, also that column alone.
        keep: The columns of `data` to put beside the answers. By default, those of the config's `keep`.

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

    from sparsefx.components.records.columns import to_frame

    return to_frame(pa.concat_tables(_tables(path, data, keep), promote_options="permissive"))


def predict_to_file(path: str, data: Sequence[str], out: str, keep: Sequence[str] | None) -> int:
    """As `predict`, in bounded memory. Returns the number of rows."""
    from sparsefx.components.config.loading import expand_source
    from sparsefx.components.export.prediction_files import write_predictions, writer_of
    from sparsefx.components.io.paths import source_files

    writer_of(out := files.absolute(out))
    source = expand_source([files.absolute(pattern) for pattern in data])
    if any(file == out or files.is_same(file, out) for file in source_files(source)):
        raise SparsefxValueError(f"{out} is among the data.\n  Name another file with --out.")
    return write_predictions(_tables(path, source, keep), out)


def _tables(path: str | os.PathLike[str], data: Any, keep: Sequence[str] | None) -> Iterator["pa.Table"]:
    from sparsefx.components.export.exported import ExportedModel
    from sparsefx.components.export.predictions import predictions

    return predictions(ExportedModel(files.absolute(path)), data, [keep] if isinstance(keep, str) else keep)
