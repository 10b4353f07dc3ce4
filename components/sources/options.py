"""The `read` section of a config: what cannot be detected about the input files."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from sparsefx.components.columns.column import BadRow
from sparsefx.components.options import Options
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.reading import Reading

from .formats import FORMATS


def _as_written(mark: Any) -> Any:
    """YAML makes a number of `-999`, and a date of `1900-01-01`."""
    return str(mark) if type(mark) in (int, float, datetime.date) else mark


_Marks = list[Annotated[str, pydantic.BeforeValidator(_as_written)]]


class ReadOptions(Options):
    """How to read the input files. An option that you leave out is detected file by file."""

    format: str | None = None
    """csv, tsv, xlsx, jsonl, json, parquet, arrow, fasttext, svmlight, mtx, npz, npy, tfrecord or folder."""
    delimiter: str | None = None
    """The character between a table's cells, or `::`."""
    encoding: str | None = None
    """The text encoding, by Python's name for it, such as cp1250 or shift_jis."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a table's numbers."""
    header_row: Annotated[int, pydantic.Field(ge=0)] | None = None
    """The line that holds a table's column names, counted from 1. With `columns`, 0 says that none does."""
    footer_rows: Annotated[int, pydantic.Field(ge=0)] | None = None
    """How many of a table's last rows are no data. 0 says that a last row `Total` is data."""
    columns: Annotated[list[str], pydantic.Field(min_length=1)] | None = None
    """The names of a table that has no header. Its first row is then data."""
    quote: Annotated[str, pydantic.Field(pattern=r"^(none|[!-/:-@\[\]-`{-~])$")] | None = None
    """The character around a cell that holds a delimiter or a line break, or `none`."""
    escape: Literal["\\"] | None = None
    """For tables that write a quote inside a cell with a backslash before it."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The separator of thousands. A space also stands for the no-break ones."""
    na_values: _Marks | dict[str, _Marks] | None = None
    """More cells that stand for a gap, such as `["-999"]`; or a mapping of columns to such lists."""
    keep_spaces: bool | None = None
    """True keeps the spaces that begin a table's cells, as in `39, State-gov`. False drops them."""
    sheet: str | None = None
    """A workbook's sheet, by name. By default, the only one with data."""
    transpose: bool | None = None
    """True for a matrix file whose samples are its columns."""
    bad_rows: Literal["error", "skip"] | None = None
    """`error` (the default) stops at a row that cannot be read. `skip` leaves it out, with a warning."""
    zero_based: bool | None = None
    """Whether svmlight's indices count from 0. Detected: they do if any split has an index 0."""
    weighted: bool | None = None
    """Whether a pair that begins a line of svmlight is XGBoost's `label:weight`, and not an entry."""

    expects_gaps: ClassVar[bool] = False
    """Whether a key that no object of a JSON file has is an empty cell in each, and no error."""

    @pydantic.model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        for key, other in (("thousands", "decimal"), ("quote", "delimiter")):
            if getattr(self, key) and getattr(self, key) == getattr(self, other):
                raise ValueError(f"`{key}` and `{other}` are the same character. Change one of them.")
        if self.header_row == 0 and not self.columns:
            raise ValueError("`header_row` counts from 1. For a table with no header, set `columns`.")
        return self

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @pydantic.field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise ValueError(f"unknown format {quote(name)}. {suggest(name, FORMATS)}")
        return name

    @pydantic.field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        given = "\t" if given in ("\\t", "tab") else given
        if given not in (None, "::") and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', given or ""):
            raise ValueError(f'{quote(given)} cannot be a delimiter. Use one ASCII character, or "::".')
        return given

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {quote(name)}. Use a name such as utf-8 or cp1252.") from None
        return name


class Habits(Options):
    """What the fitted files were like. It settles only what a new file leaves in doubt."""

    footer: bool = False
    encoding: str | None = None
    spaced: bool | None = None


class NewReadOptions(ReadOptions):
    """The options for data that goes through a fit."""

    fitted: Habits = pydantic.Field(default_factory=Habits)


class RequestReadOptions(NewReadOptions):
    """The options for the rows that a model is asked about. No row's meaning depends on the others."""

    expects_gaps: ClassVar[bool] = True


def read_of_fit(manifest: Manifest) -> dict[str, Any]:
    """The `read` of a fit's config, with what its files decided, as `NewReadOptions` takes it."""
    read = dict((manifest.config or {}).get("read", {}))
    reading = manifest.reading or Reading()
    # New data may come without the footer, so its last rows are not dropped unseen.
    footer = bool(read.get("footer_rows") and read.pop("footer_rows"))
    encodings = (f.encoding for f in reading.files if f.encoding and not f.encoding.startswith("utf"))
    return read | {"fitted": {"footer": footer, "encoding": next(encodings, None), "spaced": reading.spaced}}


@contextlib.contextmanager
def advising_read() -> Iterator[None]:
    """Around the reading of new data, where advice to change the config would need a new fit."""
    try:
        yield
    except SparsefxValueError as error:
        if key := error.read_key:
            advice = f'Give that to this call, as in `read={{"{key}": …}}` or `--read {key}=…`.'
            raise SparsefxValueError(f"{error}\n  {advice}") from None
        if isinstance(error, BadRow):
            fix = 'Mend it, or skip such rows with `read={"bad_rows": "skip"}` or `--read bad_rows=skip`.'
            raise SparsefxValueError(f"{str(error).splitlines()[0]}\n  {fix}") from None
        raise
