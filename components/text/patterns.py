"""Which settings batches and graphs can repeat exactly, and a `token_pattern` in a form that they can run.

The default pattern needs no look inside `re`, so `pattern_trees` is imported only for another.
"""

from sparsefx.schemas.errors import quote

from . import characters
from .options import DEFAULT_PATTERN, WHOLE_WORDS, TokenOptions
from .pattern_forms import Runs, Translation, UntranslatableError


def as_runs(pattern: str | None) -> Runs | None:
    if pattern in (DEFAULT_PATTERN, WHOLE_WORDS):
        return Runs(characters.members_of(r"\w"), shortest=2, takes_marks=pattern == WHOLE_WORDS)
    from . import pattern_trees

    return pattern_trees.as_runs(pattern)


def translate(pattern: str | None) -> Translation:
    from . import pattern_trees

    return pattern_trees.translate(pattern)


def python_function(options: TokenOptions) -> str | None:
    """The name of a setting in effect that is a Python function."""
    names = ["analyzer", "preprocessor", "strip_accents"] + ["tokenizer"] * (options.analyzer == "word")
    return next((name for name in names if callable(getattr(options, name))), None)


def why_slow(options: TokenOptions) -> str | None:
    """The setting that has texts handled one by one in Python, as a clause for a message."""
    if name := python_function(options):
        return f"`{name}` is a Python function"
    if options.analyzer == "word" and as_runs(options.token_pattern) is None:
        return f"`token_pattern` {quote(options.token_pattern)} is more than a run of one class of characters"
    return None


def why_not_in_graph(options: TokenOptions) -> str | None:
    """The setting that stock TensorFlow ops cannot repeat exactly, as a clause for a message."""
    if name := python_function(options):
        return f"`{name}` is a Python function"
    if options.analyzer != "word":
        return None
    runs = as_runs(options.token_pattern)
    if runs is None or runs.check is not None:
        try:
            translate(options.token_pattern)
        except UntranslatableError as error:
            return f"`token_pattern` {quote(options.token_pattern)} {error}"
    return None
