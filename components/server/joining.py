"""Requests that wait together go through the model in one call. None waits for others to come."""

import asyncio
import concurrent.futures
from typing import NamedTuple

from sparsefx.components.export.checking import stacked
from sparsefx.components.sources.plan import read_objects
from sparsefx.schemas.errors import SparsefxError, collecting_warnings

from .bodies import REQUEST, Question, Refused
from .versions import Version

JOINED_ROWS = 1024
_CROWD = 64
"""Once this many requests wait, a call is worth its cost, and no more are let in first."""


class _Waiting(NamedTuple):
    version: Version
    question: Question
    answer: asyncio.Future[bytes | Exception]


class Joiner:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._working: asyncio.Task[None] | None = None
        self._thread = concurrent.futures.ThreadPoolExecutor(1)

    async def answer(self, version: Version, question: Question) -> bytes:
        self._waiting.append(waiting := _Waiting(version, question, asyncio.Future()))
        self._working = self._working or asyncio.create_task(self._work())
        if isinstance(result := await waiting.answer, Exception):
            raise result
        return result

    async def _work(self) -> None:
        while self._waiting:
            await self._let_in()
            joined = self._take()
            results = await asyncio.get_running_loop().run_in_executor(
                self._thread, answer_together, joined[0].version, [waiting.question for waiting in joined]
            )
            for waiting, result in zip(joined, results, strict=True):
                if not waiting.answer.cancelled():
                    waiting.answer.set_result(result)
        self._working = None

    async def _let_in(self) -> None:
        """Lets the event loop read the requests that are at the door. Each takes it a few turns."""
        seen = 0
        while seen < (seen := len(self._waiting)) < _CROWD:
            for _ in range(3):
                await asyncio.sleep(0)

    def _take(self) -> list[_Waiting]:
        """Takes the oldest request, and the others to the same model whose columns have the same types."""
        first, *others = self._waiting
        if first.question.types is None:
            self._waiting = others
            return [first]
        joined, self._waiting, types = [first], [], dict(first.question.types)
        room = min(JOINED_ROWS, first.version.bodies.most_rows) - len(first.question.rows)
        for other in others:
            rows, theirs = len(other.question.rows), other.question.types
            fits = other.version is first.version and rows <= room
            if fits and theirs is not None and all(types.get(c, theirs[c]) == theirs[c] for c in theirs):
                joined.append(other)
                types, room = types | theirs, room - rows
            else:
                self._waiting.append(other)
        return joined


def answer_together(version: Version, questions: list[Question]) -> list[bytes | Exception]:
    """Each question's response or error. A call that fails is tried in halves, so that no error spreads."""
    model, start, responses = version.model.anew(), 0, list[bytes | Exception]()
    try:
        with collecting_warnings():  # Warnings are about whole data sets, and say little of a request.
            rows = [row for question in questions for row in question.rows]
            batch = read_objects(REQUEST, rows, version.read, model.feed.types)
            outputs = stacked([outputs for _, outputs in model.calls(batch)])
        for question in questions:
            responses.append(question.response(outputs, start))
            start += len(question.rows)
        return responses
    except Exception as error:
        if len(questions) == 1:
            # An error's second line says what to change in a config or a file, which a client cannot do.
            return [Refused(str(error).split("\n")[0]) if isinstance(error, SparsefxError) else error]
    half = len(questions) // 2
    return answer_together(version, questions[:half]) + answer_together(version, questions[half:])
