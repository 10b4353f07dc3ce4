"""`predict`: any source through an exported model."""

import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from sparsefx.components.io import files
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.records.folder import INPUTS
from sparsefx.components.runtime.beam_args import is_local
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings, quote, warn

if TYPE_CHECKING:
    import pandas as pd

    from sparsefx.components.export.exported import ExportedModel

Path = str | os.PathLike[str]


class _Options(TypedDict, total=False):
    keep: Sequence[str] | None
    read: Mapping[str, Any] | None
    top_k: int | None


@overload
def predict(path: Path, data: Any, *, out: None = None, **options: Unpack[_Options]) -> "pd.DataFrame": ...
@overload
def predict(
    path: Path, data: Any, *, out: Path, beam_args: Sequence[str] = (), **options: Unpack[_Options]
) -> int: ...
def predict(  # type: ignore[misc]
    path: Path,
    data: Any,
    *,
    keep: Sequence[str] | None = None,
    out: Path | None = None,
    read: Mapping[str, Any] | None = None,
    top_k: int | None = None,
    beam_args: Sequence[str] = (),
) -> Any:
    """Puts rows through an exported model, and gives its answers as a DataFrame or in a file.

    It warns of each way in which the rows differ from those that the model was fitted on, as `apply` does.

    Args:
        path: The folder that `export_model` wrote.
        data: Files or data in memory, as under `input` in a config; or a list of dicts, in which an absent
            key is a missing value. A model of one column also takes that column alone.
        keep: The columns of `data` to put beside the answers. By default, those of the config's `keep`.
        out: A `.parquet`, `.jsonl` or `.csv` file to write, in bounded memory, in place of a DataFrame.
        read: Options for reading files, as under `read` in a config. They override the fitted ones.
        top_k: How many of a row's best classes to give, as `top_1`, `top_1_score` and so on, in place of
            every class's score.
        beam_args: Beam's command-line arguments, as for choosing a runner. With any, `out` is a folder, which
            gets Parquet parts whose sorted names are in row order.

    Returns:
        A DataFrame with a row for each row of `data`: the kept columns, and then `label` and `score_<class>`
            for a classifier, or `score` for a regressor. With `out`, the number of rows that were written.

    Examples:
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

    from sparsefx.components.datasets.reading import is_whole
    from sparsefx.components.export.exported import ExportedModel
    from sparsefx.components.export.folder import model_copy
    from sparsefx.components.export.prediction_files import (
        PARQUET,
        check_folder,
        write_predictions,
        writer_of,
    )
    from sparsefx.components.export.predictions import predictions

    path, keep = files.absolute(path), [keep] if isinstance(keep, str) else keep
    if top_k is not None and not is_whole(top_k, 1):
        raise SparsefxValueError(f"top_k is {quote(top_k)}.\n  Give 1 or more, or leave it out.")
    out = None if out is None else files.absolute(out)
    shared = None if is_local(beam_args) else out
    if beam_args:
        check_folder(out)
    writer = PARQUET if out is None or beam_args else writer_of(out)
    with collecting_warnings() as warned, model_copy(path) as folder:
        model = ExportedModel(folder, path)
        if top_k and not any(target.classes for target in model.description.targets):
            raise SparsefxValueError("`top_k` is for a model that has classes.\n  Leave it out.")
        with model.rows_of(data, keep, read, shared) as rows:
            if out and _is_among(out, rows.source, is_folder=bool(beam_args)):
                other = "a folder apart from it" if beam_args else "another file"
                raise SparsefxValueError(f"{out} is among the data.\n  Name {other} for the predictions.")
            kept = rows.kept_columns(keep, model.description.kept)
            if out and beam_args:
                from sparsefx.components.steps.predict import predict_parts

                predict_parts(model, rows, kept, top_k, out, beam_args)
            else:
                tables = predictions(model, rows, rows.kept_types(kept), top_k, writer.score_bytes)
                if out:
                    write_predictions(tables, out)
                else:
                    frame = pa.concat_tables(tables).to_pandas()
        warned += drift_of(model)
    for message in warned:
        warn(message, stacklevel=2)
    return frame if out is None else model.answered


def drift_of(model: "ExportedModel") -> list[str]:
    """The ways in which the rows that a model has answered differ from those that it was fitted on."""
    from sparsefx.components.export.feeds import NEW

    from .report.anomalies import feature_anomalies

    features = model.feed.report(model.answered)
    return [anomaly.text for feature in features for anomaly in feature_anomalies(feature, [NEW])]


def _is_among(out: str, source: Source, *, is_folder: bool) -> bool:
    """Whether `out` is a file of the source; or as a folder, holds one or lies in a folder of the source."""

    def real(path: str) -> pathlib.PurePath:
        return pathlib.PurePath(path if files.is_url(path) else os.path.realpath(path))

    if not is_folder:
        return any(file == out or files.is_same(file, out) for file in source_files(source))
    named = [path for group in source.values() for path in group] if isinstance(source, dict) else source
    folder, spill = real(out), real(files.join(out, INPUTS))
    paths = (path for path in map(real, {*named, *source_files(source)}) if path.parent != spill)
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in paths)
