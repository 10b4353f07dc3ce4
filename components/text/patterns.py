"""A `token_pattern` in a form that batches or graphs can run. The default needs no look inside `re`."""

from . import characters
from .options import DEFAULT_PATTERN
from .pattern_forms import CLOSE, Runs, Translation, UntranslatableError

__all__ = ["CLOSE", "Runs", "UntranslatableError", "as_runs", "translate"]


def as_runs(pattern: str | None) -> Runs | None:
    if pattern == DEFAULT_PATTERN:
        return Runs(characters.members_of(r"\w"), shortest=2)
    from . import pattern_trees

    return pattern_trees.as_runs(pattern)


def translate(pattern: str | None) -> Translation:
    from . import pattern_trees

    return pattern_trees.translate(pattern)
