"""Which settings the batch kernels and the graph can repeat exactly."""

from sparsefx.schemas.errors import quote

from . import patterns
from .options import TokenOptions


def python_function(options: TokenOptions) -> str | None:
    """The name of a setting in effect that is a Python function."""
    names = ["analyzer", "preprocessor", "strip_accents"] + ["tokenizer"] * (options.analyzer == "word")
    return next((name for name in names if callable(getattr(options, name))), None)


def why_slow(options: TokenOptions) -> str | None:
    """The setting that has texts handled one by one in Python, as a clause for a message."""
    if name := python_function(options):
        return f"`{name}` is a Python function"
    if options.analyzer == "word" and patterns.as_runs(options.token_pattern) is None:
        return f"`token_pattern` {quote(options.token_pattern)} is more than a run of one class of characters"
    return None


def why_not_in_graph(options: TokenOptions) -> str | None:
    """The setting that stock TensorFlow ops cannot repeat exactly, as a clause for a message."""
    if name := python_function(options):
        return f"`{name}` is a Python function"
    if options.analyzer != "word":
        return None
    runs = patterns.as_runs(options.token_pattern)
    if runs is None or runs.check is not None:
        try:
            patterns.translate(options.token_pattern)
        except patterns.UntranslatableError as error:
            return f"`token_pattern` {quote(options.token_pattern)} {error}"
    return None
