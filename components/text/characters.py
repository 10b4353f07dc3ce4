"""What Python's own Unicode tables say of each character.

Arrow, RE2 and TensorFlow have tables of other Unicode versions, so they are never asked.
"""

import functools
import re
import unicodedata

import numpy as np

from . import arrays

CODE_POINTS = 0x110000
JOINERS = 0x200C, 0x200D
"""The zero-width joiners. After a mark they choose the form of a conjunct, as in Sinhala and Marathi."""


def normalize(text: str, lowercase: bool, strip_accents: object) -> str:
    """scikit-learn's preprocessing. But for a final sigma, it treats each character by itself."""
    if lowercase:
        text = text.lower()
    if callable(strip_accents):
        return strip_accents(text)
    if strip_accents is None or text.isascii():
        return text
    text = unicodedata.normalize("NFKD", text)
    if strip_accents == "ascii":
        return text.encode("ascii", "ignore").decode()
    return "".join([c for c in text if not unicodedata.combining(c)])


@functools.cache
def _all_characters() -> str:
    return arrays.text_of(np.arange(CODE_POINTS, dtype=np.uint32))


def matched_by(run: re.Pattern[str]) -> np.ndarray:
    """For each code point, whether it is in the class of which `run` matches one or more."""
    members = np.zeros(CODE_POINTS, bool)
    for match in run.finditer(_all_characters()):
        members[match.start() : match.end()] = True
    return members


@functools.cache
def members_of(character_class: str) -> np.ndarray:
    return matched_by(re.compile(character_class + "+"))


@functools.cache
def marks() -> np.ndarray:
    """For each code point, whether it is a combining mark, such as an accent or a vowel sign."""
    # The other planes hold only ideographs and private use.
    codes, members = np.r_[:0x20000, 0xE0000:0xE1000], np.zeros(CODE_POINTS, bool)
    members[codes] = [unicodedata.category(character)[0] == "M" for character in arrays.text_of(codes)]
    return members


def edges_of(members: np.ndarray) -> np.ndarray:
    """The code points at which a class starts and stops, in turn."""
    return np.flatnonzero(np.diff(members, prepend=False, append=False))


@functools.cache
def replacements(lowercase: bool, strip_accents: str | None) -> dict[int, str]:
    """What `normalize` makes of the characters past ASCII that it changes.

    With `strip_accents="ascii"` it drops nearly all, so only those that leave something are listed.
    """
    changed = {}
    for start in range(128, CODE_POINTS, 128):
        block = _all_characters()[start : start + 128]
        if normalize(block, lowercase, strip_accents) != ("" if strip_accents == "ascii" else block):
            for character in block:
                result = normalize(character, lowercase, strip_accents)
                if result != ("" if strip_accents == "ascii" else character):
                    changed[ord(character)] = result
    return changed


@functools.cache
def sigma_context() -> tuple[np.ndarray, np.ndarray]:
    """The cased and the case-ignorable characters, which decide whether a sigma is final.

    Python shows these properties only through `str.lower`, so each character is tried before a sigma.
    """
    # The other planes hold only ideographs and private use. U+0130 would lowercase to two characters.
    codes = np.r_[:0x130, 0x131:0x20000, 0xE0000:0xE1000]

    def makes_final(before: str) -> np.ndarray:
        trials = np.tile(arrays.code_points(f"{before}?Σ "), (len(codes), 1))
        trials[:, 1] = codes
        members = np.zeros(CODE_POINTS, bool)
        members[codes] = arrays.code_points(arrays.text_of(trials.ravel()).lower())[2::4] == ord("ς")
        members[0x130] = True
        return members

    cased = makes_final(" ")
    return cased, makes_final("a") & ~cased
