"""The things to worry about in an output folder, from its manifest alone.

A count, such as that of empty rows, is exact. A difference between splits is an estimate, and is
reported only if it is both large and beyond what two samples of one population would show.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sparsefx.schemas.errors import quote
from sparsefx.schemas.manifest import Manifest

EMPTY_ROWS = 0.01
MISSING_CELLS = 0.05
UNSEEN_CATEGORIES = 0.01
UNKNOWN_TOKENS = 0.5
"""Shares of a split from which each is reported. Unseen labels and rows also in `train` always are."""

SHARE_GAP = 0.1
"""How far a share, or a whole distribution by total variation, may be from that of `train`."""

MEAN_GAP = 0.25
"""How far a mean may be from that of `train`, in its standard deviations."""

STANDARD_ERRORS = 4.5
"""How far beyond sampling noise a difference must be."""

Profile = Mapping[str, Any]


class Concern(NamedTuple):
    topic: str
    text: str
    split: str | None = None


class _Sample(NamedTuple):
    profile: Profile
    rows: int


def find_concerns(manifest: Manifest) -> list[Concern]:
    found = list(_leaks(manifest))
    for name, by_split in manifest.get("profile", {}).items():
        layout = manifest.get("layouts", {}).get(name, {})
        is_label = name in manifest.get("labels", {})
        samples = {split: _Sample(p, manifest["splits"][split]["rows"]) for split, p in by_split.items()}
        for split, sample in samples.items():
            train = samples.get("train") if split != "train" else None
            problems = [*_gaps(sample, layout, is_label), *_unknown_terms(sample, train, split == "train")]
            if train and (drift := next(_drifts(sample, train, layout), None)):
                problems.append(("drift", drift))
            where = f"{'label' if is_label else 'feature'} {quote(name)}, in {split}"
            found += [Concern(topic, f"{where}: {text}", split) for topic, text in problems]
    return found + [_from_warning(message, manifest) for message in manifest.get("warnings", ())]


def percent(part: float, whole: float = 1) -> str:
    """A share that never rounds to none or to all."""
    share = part / whole if whole else 0
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def _of(count: int, rows: int) -> str:
    return f"{count:,} of {rows:,} rows ({percent(count, rows)})"


def _leaks(manifest: Manifest) -> Iterator[Concern]:
    for split, entry in manifest["splits"].items():
        if shared := entry.get("rows_also_in_train"):
            text = (
                f"{split}: {_of(shared, entry['rows'])} have the same features as a row of train. If they "
                "are duplicates, scores will be too good: remove them, or keep them together with `split_by`."
            )
            yield Concern("rows also in train", text, split)


def _gaps(sample: _Sample, layout: Profile, is_label: bool) -> Iterator[tuple[str, str]]:
    profile, rows = sample
    if (empty := profile.get("empty_rows")) and empty >= EMPTY_ROWS * rows:
        cause = " Their text is blank, or has no term of the vocabulary." * ("tokens" in profile)
        yield "empty rows", f"{_of(empty, rows)} are empty.{cause}"
    if missing := profile.get("missing"):
        cells = rows * math.prod(layout.get("shape", ()))
        if missing >= MISSING_CELLS * cells:
            yield (
                "missing values",
                f"{missing:,} of {cells:,} cells ({percent(missing, cells)}) were filled in.",
            )
    if unseen := profile.get("unseen"):
        if is_label:
            yield "unseen labels", f"{_of(unseen, rows)} have a label that train does not have."
        elif unseen >= UNSEEN_CATEGORIES * rows:
            text = f"{_of(unseen, rows)} have a value that train does not have. All of those share one id."
            yield "unseen categories", text


def _unknown_terms(sample: _Sample, train: _Sample | None, is_train: bool) -> Iterator[tuple[str, str]]:
    if not (rate := _unknown_rate(sample)):
        return
    usual = _unknown_rate(train) if train else 0.0
    # The tokens of one row are not independent, so the rows are the sample.
    higher = rate > usual and _shares_differ(rate, sample.rows, usual, (train or sample).rows)
    if rate >= UNKNOWN_TOKENS or (higher and not is_train):
        beside = f", against {percent(usual)} in train" if train else ""
        yield "unknown terms", f"{percent(rate)} of tokens are not in the vocabulary{beside}."


def _unknown_rate(sample: _Sample) -> float:
    return sample.profile.get("unknown_tokens", 0) / (sample.profile.get("tokens") or 1)


def _drifts(sample: _Sample, train: _Sample, layout: Profile) -> Iterator[str]:
    """The ways in which a split differs from `train`, the most telling first."""
    ours, theirs = sample.profile, train.profile
    if "values" in ours and "values" in theirs and not layout.get("listed"):
        counts = [[n for _, n in one.profile["values"]] for one in (sample, train)]
        counts = [[*own, one.rows - sum(own)] for own, one in zip(counts, (sample, train), strict=True)]
        if gap := _distance(counts[0], sample.rows, counts[1], train.rows):
            name, share, usual = max(_shares("values", sample, train), key=lambda s: abs(s[1] - s[2]))
            yield f"its values are {percent(gap)} apart from train's. {_compared(name, share, usual)}"
        return
    for name, share, usual in [*_shares("values", sample, train), *_shares("commonest", sample, train)]:
        if _shares_differ(share, sample.rows, usual, train.rows):
            yield _compared(name, share, usual)
    if "nonzeros" in ours:
        lengths = [[n for _, n in profile["nonzeros_histogram"]] for profile in (ours, theirs)]
        if gap := _distance(lengths[0], sample.rows, lengths[1], train.rows):
            yield (
                f"its non-zeros a row are {percent(gap)} apart from train's, with a mean of "
                f"{ours['nonzeros'] / sample.rows:.1f} against {theirs['nonzeros'] / train.rows:.1f}."
            )
    if "mean" in ours and "mean" in theirs:
        size = math.prod(layout.get("shape", ()))
        n, m = (max(one.rows - one.profile["missing"] // size, 1) for one in (sample, train))
        error = max(ours["std"], theirs["std"]) * math.sqrt(1 / n + 1 / m)
        shift = abs(ours["mean"] - theirs["mean"])
        # A few rows say too little about their own spread.
        if n + m >= 30 and shift > max(
            MEAN_GAP * theirs["std"], STANDARD_ERRORS * error, 1e-6 * abs(ours["mean"])
        ):
            yield f"its mean is {ours['mean']:,.6g}, against {theirs['mean']:,.6g} in train."
        if gap := _distance(ours["histogram"], n, theirs["histogram"], m):
            yield f"its values are {percent(gap)} apart from train's."


def _shares(key: str, sample: _Sample, train: _Sample) -> list[tuple[Any, float, float]]:
    pairs = zip(sample.profile.get(key, ()), train.profile.get(key, ()), strict=False)
    return [(name, ours / sample.rows, theirs / train.rows) for (name, ours), (_, theirs) in pairs]


def _compared(name: Any, share: float, usual: float) -> str:
    shown = quote(name) if isinstance(name, str) else f"Column {name}"
    return f"{shown} is in {percent(share)} of rows, against {percent(usual)} in train."


def _shares_differ(one: float, n: int, other: float, m: int) -> bool:
    # On the arcsine scale the noise does not depend on the share, which a small sample estimates badly.
    angle = abs(math.asin(math.sqrt(one)) - math.asin(math.sqrt(other)))
    return abs(one - other) >= SHARE_GAP and 2 * angle > STANDARD_ERRORS * math.sqrt(1 / n + 1 / m)


def _distance(ours: Sequence[int], n: int, theirs: Sequence[int], m: int) -> float | None:
    """The total variation between two histograms of `n` and `m` rows, if it is large and not noise."""
    size = max(len(ours), len(theirs))
    one, other = ([count / (sum(h) or 1) for count in h] + [0] * (size - len(h)) for h in (ours, theirs))
    distance = sum(abs(p - q) for p, q in zip(one, other, strict=True)) / 2
    pooled = [(p * n + q * m) / (n + m) for p, q in zip(one, other, strict=True)]
    # A bound on its mean under sampling alone, plus McDiarmid's bound on its deviation from that.
    spread = sum(math.sqrt(p * (1 - p)) for p in pooled)
    noise = (spread + STANDARD_ERRORS) / 2 * math.sqrt(1 / n + 1 / m)
    return distance if distance >= SHARE_GAP and distance > noise else None


def _from_warning(message: str, manifest: Manifest) -> Concern:
    """The run itself judges an embedding's coverage, since only it can name the likely cause."""
    text = " ".join(line.strip() for line in message.split("\n"))
    for name, by_split in manifest.get("profile", {}).items():
        if text.startswith(f"feature {quote(name)}: low coverage"):
            words = [w for p in by_split.values() for w in p.get("coverage", {}).get("commonest_missing", ())]
            missing = f" Commonest without a vector: {', '.join(map(quote, words))}." if words else ""
            return Concern("low coverage", text.replace(" low coverage:", "", 1) + missing)
    return Concern("warning", text)
