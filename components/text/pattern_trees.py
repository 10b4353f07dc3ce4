"""What a `token_pattern` means, read from the tree that Python's `re` parses it into."""

import functools
import re
import string
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefx.components.runtime import private_apis

from . import characters
from .pattern_forms import CLOSE, OPEN, Runs, Translation, UntranslatableError

_parser, _compiler = private_apis.regex_internals()

_CHARACTER = {_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY}
_REPEAT = {_parser.MAX_REPEAT, _parser.MIN_REPEAT}
_BOUNDARY = (_parser.AT, _parser.AT_BOUNDARY)
_RE2_REPEATS = 1000
_WORD_LETTERS = string.ascii_letters + string.digits + "_"
_OTHER_LETTERS = "".join(c for c in map(chr, range(3, 128)) if c not in _WORD_LETTERS + "\n")


@functools.lru_cache(maxsize=32)
def as_runs(pattern: str) -> Runs | None:
    tree = _parser.parse(pattern)
    flags, items = tree.state.flags, _unwrap(list(tree))
    bounded = len(items) > 2 and items[0] == items[-1] == _BOUNDARY
    if bounded:
        items = _unwrap(items[1:-1])
    classes, shortest, endless = [], 0, False
    for op, value in items:
        least, most, inner = value if op is _parser.MAX_REPEAT else (1, 1, [(op, value)])
        if len(inner) != 1 or inner[0][0] not in _CHARACTER:
            break
        classes.append(_members(inner[0], flags))
        shortest, endless = shortest + least, endless or most == _parser.MAXREPEAT
    if len(classes) < len(items) or not shortest:
        return None
    one_class = endless and all(np.array_equal(members, classes[0]) for members in classes)
    if not bounded:
        return Runs(classes[0], shortest) if one_class else None
    word = _word_characters(flags)
    if any((members & ~word).any() for members in classes):
        return None
    is_plain = one_class and np.array_equal(classes[0], word)
    return Runs(word, shortest, None if is_plain else re.compile(pattern))


@functools.lru_cache(maxsize=32)
def translate(pattern: str) -> Translation:
    tree = _parser.parse(pattern)
    flags = tree.state.flags
    parts, marked = _split_at_group(tree)
    if tree.getwidth()[0] == 0:
        raise UntranslatableError("can match an empty text")
    word = _word_characters(flags)
    classes = [word, characters.members_of("\n")]
    classes += {id(members): members for members in _classes(tree, flags)}.values()
    edges = np.unique(np.concatenate([[0], *map(characters.edges_of, classes)]))
    starts = edges[edges < characters.CODE_POINTS]
    _, first, kinds = np.unique(
        np.array([members[starts] for members in classes]).T, axis=0, return_index=True, return_inverse=True
    )
    unused = {True: list(_WORD_LETTERS), False: list(_OTHER_LETTERS)}
    try:
        alphabet = {code: "\n" if code == 10 else unused[word[code]].pop() for code in starts[first]}
    except IndexError:
        raise UntranslatableError("tells too many kinds of characters apart") from None
    letters = list(alphabet.values())
    written = "".join(f"({_write(part, flags, alphabet, 1)})" for part in parts)
    rewrite = "".join(
        f"{chr(OPEN)}\\{i + 1}{chr(CLOSE)}" if i == marked else f"\\{i + 1}" for i in range(len(parts))
    )
    return Translation(starts, [letters[kind] for kind in kinds.ravel()], written, rewrite)


def _unwrap(items: list[Any]) -> list[Any]:
    """The inside of a group that is all of `items` and sets no flags."""
    while len(items) == 1 and items[0][0] is _parser.SUBPATTERN and not any(items[0][1][1:3]):
        items = list(items[0][1][3])
    return items


def _split_at_group(tree: Any) -> tuple[list[list[Any]], int]:
    """The pattern as consecutive parts, and which of them is the word."""
    items = list(tree)
    if tree.state.groups == 1:
        return [items], 0
    for i, (op, value) in enumerate(items):
        if op is _parser.SUBPATTERN and value[0] is not None:
            return [items[:i], [items[i]], items[i + 1 :]], 1
    raise UntranslatableError("has its group inside a repeat, an alternative or another group")


def _word_characters(flags: int) -> np.ndarray:
    return characters.members_of(r"(?a)\w" if flags & re.ASCII else r"\w")


def _members(item: Any, flags: int) -> np.ndarray:
    op, value = item
    return _match_class(op, tuple(value) if isinstance(value, list) else value, flags)


@functools.lru_cache(maxsize=128)
def _match_class(op: Any, value: Any, flags: int) -> np.ndarray:
    state = _parser.State()
    state.flags = flags
    character = _parser.SubPattern(state, [(op, value)])
    run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, character))])
    return characters.matched_by(_compiler.compile(run))


def _inner_flags(group: Any, flags: int) -> int:
    _, added, removed, _ = group
    if added & (re.ASCII | re.UNICODE) & ~flags:
        raise UntranslatableError("switches between ASCII and Unicode")
    return (flags | added) & ~removed


def _classes(items: Any, flags: int) -> Iterator[np.ndarray]:
    for op, value in items:
        if op in _CHARACTER:
            yield _members((op, value), flags)
        elif op in _REPEAT:
            yield from _classes(value[2], flags)
        elif op is _parser.SUBPATTERN:
            yield from _classes(value[3], _inner_flags(value, flags))
        elif op is _parser.BRANCH:
            for branch in value[1]:
                yield from _classes(branch, flags)


def _write(items: Any, flags: int, alphabet: dict[int, str], repeats: int) -> str:
    """`items` in RE2's syntax. `alphabet` has a code point for each letter; `repeats` counts outer copies."""
    written = []
    for op, value in items:
        if op in _CHARACTER:
            members = _members((op, value), flags)
            letters = "".join(f"\\x{ord(letter):02x}" for code, letter in alphabet.items() if members[code])
            written.append(f"[{letters}]" if letters else r"\x00")
        elif op in _REPEAT:
            least, most, inner = value
            endless = most == _parser.MAXREPEAT
            copies = repeats * max(least if endless else most, 1)
            if copies > _RE2_REPEATS:
                raise UntranslatableError(f"counts more than {_RE2_REPEATS} repeats")
            if inner.getwidth()[0] == 0 and most > 1:
                raise UntranslatableError("repeats something that can be empty")
            count = f"{{{least},{'' if endless else most}}}" + "?" * (op is _parser.MIN_REPEAT)
            written.append(f"(?:{_write(inner, flags, alphabet, copies)}){count}")
        elif op is _parser.SUBPATTERN:
            written.append(f"(?:{_write(value[3], _inner_flags(value, flags), alphabet, repeats)})")
        elif op is _parser.BRANCH:
            written.append(f"(?:{'|'.join(_write(branch, flags, alphabet, repeats) for branch in value[1])})")
        elif op is _parser.AT:
            written.append(_write_anchor(value, flags))
        else:
            raise UntranslatableError("has a lookaround, a backreference or an atomic group")
    return "".join(written)


def _write_anchor(anchor: Any, flags: int) -> str:
    if anchor is _parser.AT_END and not flags & re.MULTILINE:
        raise UntranslatableError(r"has a `$`, which also matches before a last line break (`\Z` does not)")
    return {
        _parser.AT_BOUNDARY: r"\b",
        _parser.AT_NON_BOUNDARY: r"\B",
        _parser.AT_BEGINNING: "(?m:^)" if flags & re.MULTILINE else r"\A",
        _parser.AT_BEGINNING_STRING: r"\A",
        _parser.AT_END: "(?m:$)",
        _parser.AT_END_STRING: r"\z",
    }[anchor]
