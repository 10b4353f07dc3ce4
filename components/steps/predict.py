"""`predict` on Beam. Each worker does what plain `predict` does, for a share of the rows, into one part."""

import contextlib
import dataclasses
import functools
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence

import apache_beam as beam

from sparsefx.components.config.working import working_folder
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.new_rows import Kept, NewRows
from sparsefx.components.export.prediction_files import PARQUET, write_predictions
from sparsefx.components.export.predictions import NO_ROWS, NoRows, predictions
from sparsefx.components.features.statistics import ByFeature, load_statistics, save_statistics, total_of
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.io.paths import source_files
from sparsefx.components.records.folder import check_ours
from sparsefx.components.records.manifest import PRIVATE
from sparsefx.components.records.replacing import replace_content
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.sources.dividing import ColumnMarks, Survey, divided, marks_of, survey, unsure_files
from sparsefx.components.sources.plan import Part
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.manifest import Checksum, Manifest
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import record

from .example_gen.fitting import AddStatistics
from .example_gen.pieces import runs_of

_loading = threading.Lock()
_in_use: weakref.WeakValueDictionary[str, ExportedModel] = weakref.WeakValueDictionary()


@record
class _Written:
    rows: int
    checksum: Checksum | None
    """None where a share has no rows, and so no file."""
    readings: list[Reading]


def predict_parts(
    model: ExportedModel, rows: NewRows, kept: Kept, top_k: int | None, out: str, beam_args: Sequence[str]
) -> None:
    """Replaces the parts in `out`. Afterwards `model` and `rows` have noted all that the workers saw."""
    stamps = files.stamps(source_files(rows.source))
    parts = rows.parts([*model.feed.columns(), *kept.types])
    with working_folder(out, f"{PRIVATE}/predict") as work:
        check_ours(out, "predict")
        runner = Runner(work, tuple(beam_args))
        try:
            shares, kept = _share_out(parts, kept, model.feed.types, runner)
            written = _predict(model, shares, kept, top_k, runner)
        finally:
            # Ranges of a file that has changed may overlap, or begin inside a row.
            if changed := files.changed_since(stamps):
                raise SparsefxValueError(
                    f"{changed[0]} changed while `predict` read it.\n  Predict again once it is whole."
                ) from None
        rows.note([reading for part in written.values() for reading in part.readings])
        filled = [(path, part.checksum) for path, part in written.items() if part.checksum]
        digits, sources, checksums = max(len(str(len(filled) - 1)), 5), {}, {}
        for number, (path, checksum) in enumerate(filled):
            name = f"part-{number:0{digits}}.parquet"
            sources[name], checksums[name] = path, checksum
        replace_content(
            out, sources, dataclasses.replace(Manifest.empty(), checksums=checksums, predicted=True)
        )


def _share_out(
    parts: list[Part], kept: Kept, types: Mapping[str, ColumnType], runner: Runner
) -> tuple[list[NewRows], Kept]:
    """The rows of each worker in order, and the kept columns' types, which all parts must agree on."""
    groups = divided(parts, lambda ranges: runner.map("Survey", ranges, survey, Survey))
    marked = {name: column_type for name, column_type in types.items() if column_type.kind != "text"}
    shares = _shares(groups)
    if not kept.types and not (marked and any(len(group) > 1 for group in groups)):
        return shares, kept
    looked = runner.map(
        "Look", shares, functools.partial(_look, kept, marked), tuple[Kept, list[ColumnMarks]]
    )
    unsure = unsure_files(marks for _, of_share in looked for marks in of_share)
    groups = [
        [part] if part.only_file and part.only_file.path in unsure else group
        for part, group in zip(parts, groups, strict=True)
    ]
    return _shares(groups), sum((of_share for of_share, _ in looked), kept)


def _shares(groups: list[list[Part]]) -> list[NewRows]:
    runs = runs_of([("", part) for group in groups for part in group])
    return [NewRows([], run[0].options, run) for _, run in runs]


def _look(kept: Kept, marked: Mapping[str, ColumnType], rows: NewRows) -> tuple[Kept, list[ColumnMarks]]:
    is_range = (file := rows.share[0].only_file) and file.span
    with collecting_warnings():  # The pass that predicts gives the same warnings.
        batches = rows.batches(list(marked), types=marked) if marked and is_range else ()
        return rows.kept_types(kept), list({marks for batch in batches for marks in marks_of(batch)})


def _predict(
    model: ExportedModel, shares: list[NewRows], kept: Kept, top_k: int | None, runner: Runner
) -> dict[str, _Written]:
    """By the path of its file, what became of each share."""
    paths = [files.join(runner.scratch, "parts", f"{number}.parquet") for number in range(len(shares))]
    work = functools.partial(
        _write_part, _SharedModel(model, files.join(runner.scratch, "model")), kept, top_k
    )
    totals = files.join(runner.scratch, "totals")
    with runner.pipeline() as pipeline:
        _ = (
            runner.each(pipeline, "Predict", list(zip(paths, shares, strict=True)), work)
            | beam.CombineGlobally(AddStatistics()).without_defaults()
            | "Save" >> beam.Map(functools.partial(save_statistics, totals))
        )
    written = files.for_each(lambda path: files.read_record(f"{path}.json", _Written), paths)
    model.answered = sum(part.rows for part in written)
    if not model.answered:
        raise NoRows(NO_ROWS)
    model.feed.sums = [load_statistics(totals, model.feed.statistics_types)]
    return dict(zip(paths, written, strict=True))


def _write_part(shared: "_SharedModel", kept: Kept, top_k: int | None, job: tuple[str, NewRows]) -> ByFeature:
    (path, rows), model = job, shared.loaded().anew()
    with contextlib.suppress(NoRows):
        write_predictions(predictions(model, rows, kept, top_k, PARQUET.score_bytes), path)
    checksum = describe_file(path) if model.answered else None
    files.write_json(f"{path}.json", _Written(rows=model.answered, checksum=checksum, readings=rows.readings))
    return total_of(model.feed.sums)


class _SharedModel:
    """The driver's model, which a process loads once and has for as long as any of its workers does."""

    def __init__(self, model: ExportedModel, folder: str) -> None:
        # Workers get a copy, since `export_model` may replace the original before the last one starts.
        files.link_tree(model.folder, folder)
        self._folder, self._name, self._token = folder, model.name, uuid.uuid4().hex
        _in_use[self._token] = model

    def loaded(self) -> ExportedModel:
        with _loading:
            self._model = _in_use.get(self._token) or ExportedModel(self._folder, self._name)
            return _in_use.setdefault(self._token, self._model)
