"""A row of the table: a figure, its spread over the rounds, and its goal."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

SPEED = "times the speed"
TIME = "times the time"


class Goal(NamedTuple):
    bound: float
    is_floor: bool


def at_least(bound: float) -> Goal:
    return Goal(bound, True)


def at_most(bound: float) -> Goal:
    return Goal(bound, False)


@dataclass(frozen=True)
class Row:
    what: str
    figures: Sequence[float]  # one for each round
    unit: str
    goal: Goal | None
    detail: str

    @property
    def figure(self) -> float:
        return statistics.median(self.figures)

    @property
    def verdict(self) -> str:
        if not self.goal:
            return "no goal"
        met = self.figure >= self.goal.bound if self.goal.is_floor else self.figure <= self.goal.bound
        return "met" if met else "missed"


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Round by round, so that a drift of the machine's speed cancels."""
    return [a / b for a, b in zip(above, below, strict=True)]


def number(value: float) -> str:
    """Three digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:.7f}".rstrip("0").rstrip(".")


def duration(times: Sequence[float]) -> str:
    seconds = statistics.median(times)
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def mebibytes(sizes: Sequence[float]) -> str:
    return f"{number(statistics.median(sizes) / (1 << 20))} MiB"
