"""The two forms in which a `token_pattern` runs without Python's `re`."""

import dataclasses
import re

import numpy as np

OPEN, CLOSE = 1, 2
"""The bytes that a `Translation` puts around each word."""


@dataclasses.dataclass(frozen=True)
class Runs:
    """A pattern whose words are the longest runs of one class of characters."""

    members: np.ndarray
    """For each code point, whether it is in the class."""
    shortest: int = 1
    check: re.Pattern[str] | None = None
    """What a run must also match as a whole."""
    takes_marks: bool = False
    """Whether the marks after a member are part of its run, each with a joiner that may follow it."""


@dataclasses.dataclass(frozen=True)
class Translation:
    """A pattern for RE2, over a text in which one ASCII letter stands for each character.

    Characters that the pattern cannot tell apart share a letter, and word characters get word letters.
    So RE2's `\\b`, which knows only ASCII, finds Python's boundaries.
    """

    starts: np.ndarray
    letters: list[str]
    """The letter of the code points from each of `starts` up to the next."""
    pattern: str
    rewrite: str


class UntranslatableError(Exception):
    """Names the part of a pattern that RE2 lacks, or matches in another way."""
