"""Tests of whether two samples, of `n` and `m` rows, differ by much and by more than sampling noise."""

import math
from collections.abc import Sequence

SHARE_GAP = 0.1
"""How far a share, or a whole distribution by total variation, may be from that of `train`."""

MEAN_GAP = 0.25
"""How far a mean may be from that of `train`, in standard deviations of `train`."""

STANDARD_ERRORS = 4.5
"""How far beyond sampling noise a difference must be."""


def shares_differ(share: float, n: int, usual: float, m: int, gap: float = SHARE_GAP) -> bool:
    # On the arcsine scale the noise does not depend on the share, which a small sample estimates badly.
    angle = abs(math.asin(math.sqrt(min(share, 1))) - math.asin(math.sqrt(min(usual, 1))))
    return abs(share - usual) >= gap and 2 * angle > STANDARD_ERRORS * math.sqrt(1 / n + 1 / m)


def has_risen(share: float, n: int, usual: float, m: int, gap: float = SHARE_GAP) -> bool:
    return share > usual and shares_differ(share, n, usual, m, gap)


def distance(ours: Sequence[float], n: int, theirs: Sequence[float], m: int) -> float | None:
    """The total variation between two histograms of `n` and `m` rows, if it is large and not noise."""
    size = max(len(ours), len(theirs))
    left, right = ([count / (sum(h) or 1) for count in h] + [0] * (size - len(h)) for h in (ours, theirs))
    distance = sum(abs(p - q) for p, q in zip(left, right, strict=True)) / 2
    pooled = [(p * n + q * m) / (n + m) for p, q in zip(left, right, strict=True)]
    # A bound on its mean under sampling alone, plus McDiarmid's bound on its deviation from that.
    spread = sum(math.sqrt(p * (1 - p)) for p in pooled)
    noise = (spread + STANDARD_ERRORS) / 2 * math.sqrt(1 / n + 1 / m)
    return distance if distance >= SHARE_GAP and distance > noise else None


def means_differ(mean: float, std: float, n: int, usual: float, usual_std: float, m: int) -> bool:
    error = max(std, usual_std) * math.sqrt(1 / n + 1 / m)
    least = max(MEAN_GAP * usual_std, STANDARD_ERRORS * error, 1e-6 * abs(mean))
    # A few rows say too little about their own spread.
    return n + m >= 30 and abs(mean - usual) > least
