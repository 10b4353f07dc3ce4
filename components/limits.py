"""The stated limits. Input past one is refused before it costs time or memory."""

CELL_BYTES = 64 << 20
"""The size of one cell, line, record or text file."""

VOCABULARY_TERMS = 20_000_000
"""The terms or categories of one feature, after pruning."""

DENSE_STATISTIC_WIDTH = 1 << 25
"""The columns of a sparse feature that needs one number for each, as an idf does."""

DENSE_ELEMENTS = 1 << 24
"""The elements of one row of a dense feature."""

RANKED_ELEMENTS = 1 << 16
"""The elements of one row whose medians are found, and the bins of a bucket feature."""

QUANTILE_ELEMENTS = 256
"""The elements of one row under `scale: quantile`."""

TARGET_NUMBERS = 1 << 25
"""The table of a `target` feature: its values, times its classes, times one more than its folds."""

SEQUENCE_LENGTH = 1 << 16

JOIN_ROWS, JOIN_BYTES = 5_000_000, 256 << 20
"""The rows of a table under `join`, and the bytes of its used columns. Each worker and model holds them."""

STRATA = 100_000
"""The values of `stratify` in one file."""

IMAGE_PIXELS = 1 << 26
"""One image's height times its width."""

ARCHIVE_BYTES = 64 << 30
"""The size of one unpacked member of a zip or .npz archive."""

CONFIG_BYTES = 4 << 20
CONFIG_DEPTH = 20
CONFIG_VALUES = 1_000_000
"""A config file's size, its nesting, and its values once aliases are expanded."""

NGRAM_SIZE = 64
"""The words or characters of one n-gram."""

VOCABULARY_BYTES = 1 << 30
"""The size of a file that gives a vocabulary."""

MATRIX_ROWS = 1 << 32
"""The rows that one matrix file declares, which a few bytes can do."""

WHOLE_MATRIX_ENTRIES = 1 << 28
"""The entries, and the rows, of a matrix that loads whole: Matrix Market, or .npz other than CSR."""

WHOLE_FILE_BYTES = 256 << 20
"""The size of a JSON array or a workbook, once unpacked. Neither can be read in pieces."""

REQUEST_BYTES, REQUEST_TEXT = 16 << 20, 1 << 20
REQUEST_ROWS, REQUEST_SCORES = 10_000, 4_000_000
REQUEST_SECONDS = 60
"""One request to `sparsefx serve`: its body, the characters of a field, its rows, their scores, and the time
that its body may take to arrive."""

WAITING_REQUESTS, WAITING_BYTES = 512, 64 << 20
"""How many requests the server may have in hand, and the total size of their bodies."""
