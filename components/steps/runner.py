"""How a step uses Beam. Elements are shards or batches, and results come back through files."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.window import GlobalWindows

from sparsefx.schemas import files
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, quote

from .beam_args import is_local, thread_count


def _is_not_a_mistake(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], SparsefxError))


# Beam logs a traceback for every error that passes, and a user's mistake needs none.
logging.getLogger("apache_beam.runners.common").addFilter(_is_not_a_mistake)


@dataclasses.dataclass(frozen=True)
class Runner:
    scratch: str
    """A folder that the driver and every worker can reach, and that is removed after the step."""
    beam_args: Sequence[str] = ()
    workers: int | None = None

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        """A pipeline that runs on leaving. A user's mistake comes back from its workers as itself."""
        options, local = PipelineOptions(list(self.beam_args)), is_local(self.beam_args)
        if local and self.beam_args:
            known = options.get_all_options()
            for flag in self.beam_args:
                if flag.startswith("--") and not _is_known(flag[2:].partition("=")[0], known):
                    raise SparsefxValueError(
                        f"Beam has no option {quote(flag)}.\n  Mend it, or leave it out."
                    )
        try:
            # Plain DirectRunner would first try to download Prism.
            with beam.Pipeline(FnApiRunner() if local else None, options) as pipeline:
                yield pipeline
        except Exception as error:
            if mistake := _mistake_in(error):
                raise SparsefxValueError(mistake) from error
            raise

    def each(
        self, pipeline: beam.Pipeline, label: str, items: Sequence[Any], work: Callable[..., Any]
    ) -> Any:
        """The PCollection of `work(item)`. A retry must find the same files to write as the first try."""
        created = pipeline | f"List{label}" >> beam.Create(items, reshuffle=not is_local(self.beam_args))
        return created | label >> beam.ParDo(_InThreads(work, thread_count(self.workers, self.beam_args)))

    def map(self, label: str, items: Sequence[Any], work: Callable[..., Any]) -> list[Any]:
        """`work(item)` for each item, in order. Its results are small, and JSON."""
        paths = [files.join(self.scratch, label, f"{i}.json") for i in range(len(items))]
        with self.pipeline() as pipeline:
            self.each(pipeline, label, list(zip(paths, items, strict=True)), functools.partial(_record, work))
        return [files.read_json(path) for path in paths]


def _is_known(flag: str, options: dict[str, Any]) -> bool:
    return any(name in options for name in (flag, flag + "s", flag.removeprefix("no_")))


def _record(work: Callable[..., Any], job: tuple[str, Any]) -> None:
    files.write_json(job[0], work(job[1]))


def _mistake_in(error: BaseException) -> str | None:
    """The message of a `SparsefxError`, which a runner re-raises with a suffix or quotes in a traceback."""
    text = str(error)
    if not isinstance(error, SparsefxError):
        quoted = re.findall(r"Sparsefx\w*Error: (.*(?:\n  (?!File ).*)*)", text)
        if not quoted:
            return _mistake_in(error.__cause__) if error.__cause__ else None
        text = quoted[0]
    return re.sub(r" \[while running '.*", "", text, flags=re.DOTALL)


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
