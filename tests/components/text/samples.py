"""Seeded texts and settings on which tokenizers tend to differ."""

import random

PIECES = [
    *["the", "and", "Cat", "cat", "a", "I", "x2", "_", "don't", "e-mail", "3.14", "eightish", "ninetyish"],
    *[
        "ÉCOLE",
        "Жук",
        "İz",
        "ΟΔΟΣ",
        "Σ",
        "Σ.",
        "ß",
        "ǅ",
        "Ⱥ",
        "K",
        "ﬁ",
        "™",
        "½",
        "¨",
        "한글",
        "中文",
        "नमस्ते",
    ],
    *[
        "\u0301",
        "\u00ad",
        "ʰ",
        "😀",
        "𝐀",
        "𐐀",
        "\0",
        "\x01",
        "\ufeff",
        "\uffff",
        "\ufffd",
        "\\",
        ",",
        "'",
        "#",
    ],
    *[" "] * 14,
    *["  ", "\t", "\n", "\r\n", "\xa0", "\x1c", "\x85", "\u3000"],
]
PATTERNS = [
    *[
        r"(?u)\b\w+\b",
        r"\w{3,}",
        r"\S+",
        r"[^,]+",
        r"[a-z]+",
        r"(?a)\b\w\w+\b",
        r"\b[^\d\W]+\b",
        r"(?i)[a-z]+",
    ],
    *[
        r"\b[a-z]{2,3}\b",
        r"\w+(?:'\w+)?",
        r"\w+|[^\w\s]",
        r"#(\w+)",
        r"\b(\w)\w*",
        r".",
        r"(?m)^\w+",
        r"\w\B.",
    ],
]


def random_texts(rng: random.Random, rows: int) -> list[str]:
    return ["".join(rng.choices(PIECES, k=rng.choice([0, 1, 3, 10, 30]))) for _ in range(rows)]


def random_settings(rng: random.Random) -> dict:
    shortest = rng.choice([1, 1, 2, 4])
    settings = {
        "analyzer": rng.choice(["word", "word", "char", "char_wb"]),
        "ngram_range": (shortest, shortest + rng.choice([0, 1, 2])),
        "lowercase": rng.random() < 0.7,
        "strip_accents": rng.choice([None, "ascii", "unicode"]),
        "binary": rng.random() < 0.3,
    }
    if settings["analyzer"] == "word":
        settings["stop_words"] = rng.choice([None, "english", ["cat", "жук"]])
        if rng.random() < 0.7:
            settings["token_pattern"] = rng.choice(PATTERNS)
    return settings


TOKEN_CASES = [
    ("ÉCOLE Жук", {}, ["école", "жук"]),
    ("İz", {}, []),
    ("ΟΔΟΣ", {}, ["οδο\u03c2"]),
    ("vitamin C x2 snake_case", {}, ["vitamin", "x2", "snake_case"]),
    ("don't e-mail 3.14", {}, ["don", "mail", "14"]),
    ("NA null None", {}, ["na", "null", "none"]),
    ("नमस्ते", {}, ["नमस"]),
    ("cafe\u0301 noir", {}, ["cafe", "noir"]),
    ("salt and pepper", {"stop_words": ["and"], "ngram_range": (1, 2)}, ["salt", "pepper", "salt pepper"]),
    (
        "Né  a",
        {"analyzer": "char_wb", "ngram_range": (2, 2), "strip_accents": "unicode"},
        [" n", "ne", "e ", " a", "a "],
    ),
]
TFIDF_CASES = [
    ([], {}, [0.94216, 0.33518]),
    ([], {"sublinear_tf": True}, [0.92191, 0.38741]),
    ([], {"smooth_idf": False}, [0.95906, 0.28322]),
    ([], {"norm": "l1"}, [0.7376, 0.2624]),
    (["", "!"], {}, [0.93032, 0.36674]),
]
SWEEP_SETTINGS = [
    {},
    {"strip_accents": "unicode", "token_pattern": r"\S+"},
    {"strip_accents": "ascii", "lowercase": False, "analyzer": "char"},
    {"analyzer": "char_wb", "ngram_range": (3, 3)},
    {"token_pattern": r"(?i)\b[a-z\d]\B\w*|\s"},
]


def sweep(contexts: str, step: int = 1) -> list[str]:
    """Every code point but the surrogates, in place of each `@` of `contexts`."""
    characters = [chr(code) for code in range(0, 0x110000, step) if not 0xD800 <= code < 0xE000]
    rows = (characters[start : start + 512] for start in range(0, len(characters), 512))
    return [" ".join(contexts.replace("@", character) for character in row) for row in rows]


ALL_CONTEXTS = "a@b @Σ a@Σ aΣ@ aΣ@b"
