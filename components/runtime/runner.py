"""How a step uses Beam. Elements are shards or batches, and results come back through files."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.transforms.window import GlobalWindows

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, collecting_warnings, quote, warn

from . import mistakes, progress
from .beam_args import is_local, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def _is_not_a_mistake(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], SparsefxError | KeyboardInterrupt))


# Beam logs a traceback for every error that passes, and a user's mistake or Ctrl-C needs none.
logging.getLogger("apache_beam.runners.common").addFilter(_is_not_a_mistake)


class _Options(PipelineOptions):
    """Beam asks for a view at every transform, and each would build a parser of arguments anew."""

    def view_as(self, cls: Any) -> Any:
        views = self.__dict__.setdefault("views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "views"}


@dataclasses.dataclass(frozen=True)
class Runner:
    scratch: str
    """A folder that the driver and every worker can reach, and that is removed after the step."""
    beam_args: Sequence[str] = ()
    workers: int | None = None

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        """A pipeline that runs when the block ends. Workers' warnings and `SparsefxError`s come back here."""
        options, local = _Options(list(self.beam_args)), is_local(self.beam_args)
        if local and self.beam_args:
            _refuse_unknown(self.beam_args, options.get_all_options())
        handled, notes = sys.exception(), None if local else files.join(self.scratch, "mistakes")
        token = mistakes.FOLDER.set(notes)
        try:
            # Plain DirectRunner would first try to download Prism.
            with beam.Pipeline("FnApiRunner" if local else None, options) as pipeline:
                yield pipeline
        except Exception as error:
            if _interrupted(error, handled):
                raise KeyboardInterrupt from None
            if (original := _original_of(error)) and original is not handled:
                raise original from original.__cause__
            if notes and (mistake := mistakes.read_noted(notes)):
                raise mistake from error
            raise
        finally:
            mistakes.FOLDER.reset(token)
        for name in files.walk(self._warnings) if files.exists(self._warnings) else ():
            for message in files.read_json(files.join(self._warnings, name)) if name[0] != "." else ():
                warn(message)
        files.remove(self._warnings)

    def each(
        self, pipeline: beam.Pipeline, label: str, items: Sequence[Item], work: Callable[[Item], Any]
    ) -> beam.PCollection:
        """The PCollection of `work(item)`. A retry must find the same files to write as the first try."""
        jobs = [(files.join(self._warnings, f"{label}-{i:09d}.json"), item) for i, item in enumerate(items)]
        created = pipeline | f"List{label}" >> beam.Create(jobs, reshuffle=not is_local(self.beam_args))
        reported = mistakes.noted(functools.partial(_reported, work, progress.listener()))
        return created | label >> beam.ParDo(_InThreads(reported, thread_count(self.workers, self.beam_args)))

    def map(
        self, label: str, items: Sequence[Item], work: Callable[[Item], Result], returns: type[Result]
    ) -> list[Result]:
        """`work(item)` for each item, in order. Its results are small, and travel as JSON."""
        paths = [files.join(self.scratch, label, f"{i}.json") for i in range(len(items))]
        with self.pipeline() as pipeline:
            self.each(pipeline, label, list(zip(paths, items, strict=True)), functools.partial(_saved, work))
        return [files.read_record(path, returns) for path in paths]

    @property
    def temp_location(self) -> str | None:
        return PipelineOptions(list(self.beam_args)).view_as(GoogleCloudOptions).temp_location

    @property
    def _warnings(self) -> str:
        return files.join(self.scratch, "warnings")


def _refuse_unknown(beam_args: Sequence[str], known: dict[str, Any]) -> None:
    for flag in beam_args:
        name = flag[2:].partition("=")[0]
        if flag.startswith("--") and not {name, name + "s", name.removeprefix("no_")} & known.keys():
            raise SparsefxValueError(f"Beam has no option {quote(flag)}.\n  Mend it, or leave it out.")


def _reported(work: Callable[[Item], Result], listener: progress.Listener, job: tuple[str, Item]) -> Result:
    """Works on one item for its run: progress goes to the run's listener, and warnings into a file."""
    path, item = job
    with progress.listening(listener), collecting_warnings() as warned:
        result = work(item)
    if warned:
        files.write_json(path, warned)
    return result


def _saved(work: Callable[[Item], Any], job: tuple[str, Item]) -> None:
    files.write_json(job[0], work(job[1]))


def _interrupted(error: BaseException | None, handled: BaseException | None) -> bool:
    """Whether Ctrl-C caused Beam's error. `handled` is an older exception that the caller is dealing with."""
    if error is None or error is handled:
        return False
    return isinstance(error, KeyboardInterrupt) or _interrupted(error.__context__, handled)


def _original_of(error: Exception) -> BaseException | None:
    """The worker's own `SparsefxError`, where a local Beam has raised a copy that names the transform."""
    is_copy = type(error.__context__) is type(error) and not error.__suppress_context__
    return error.__context__ if isinstance(error, SparsefxError) and is_copy else None


class _InThreads(beam.DoFn):
    """Arrow, NumPy and TensorFlow release the GIL, so threads use the cores with no imports or ports."""

    def __init__(self, work: Callable[..., Any], threads: int) -> None:
        self._work, self._threads = work, threads

    def start_bundle(self) -> None:
        self._pool = concurrent.futures.ThreadPoolExecutor(self._threads)
        self._running: collections.deque[concurrent.futures.Future[Any]] = collections.deque()

    def process(self, item: Any) -> Iterator[Any]:
        self._running.append(self._pool.submit(self._work, item))
        if len(self._running) > self._threads:
            yield self._next()

    def finish_bundle(self) -> Iterator[Any]:
        while self._running:
            yield GlobalWindows.windowed_value(self._next())
        self._pool.shutdown()

    def _next(self) -> Any:
        try:
            return self._running.popleft().result()
        except BaseException as error:
            # Work still in flight must not write into folders that are being cleared away.
            self._pool.shutdown(wait=isinstance(error, Exception), cancel_futures=True)
            raise
