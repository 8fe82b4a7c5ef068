"""Side-by-side timing for every benchmark: the two sides take turns, so a busy machine slows both alike."""

import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """Seconds for one unit of work, one sample per round."""

    samples: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The median distance from the median, as a fraction of it."""
        middle = self.median
        return statistics.median(abs(sample - middle) for sample in self.samples) / middle if middle else 0.0

    def __str__(self) -> str:
        units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
        scale, unit = next((pair for pair in units if self.median >= pair[0]), units[-1])
        return f"{self.median / scale:.3g} {unit} +-{self.spread:.0%}"


def timed(work: Callable[[], object], *, units: int = 1) -> Callable[[], float]:
    """A side for `interleave` that clocks one call of `work`, which does `units` units of work."""

    def side() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / units

    return side


def interleave(*sides: Callable[[], float], rounds: int = 9, warmups: int = 1) -> tuple[Timing, ...]:
    """Run the sides in turn, in a new order each round, so that none always finds the caches as one other left them.

    A side returns the seconds that it measured.
    """
    samples: list[list[float]] = [[] for _ in sides]
    order = random.Random(0)
    for _ in range(warmups + rounds):
        for index in order.sample(range(len(sides)), len(sides)):
            samples[index].append(sides[index]())
    return tuple(Timing(tuple(taken[warmups:])) for taken in samples)


def compare(
    baseline: Callable[[], object], ours: Callable[[], object], *, units: int = 1, rounds: int = 9
) -> tuple[Timing, ...]:
    """The timings of two plain callables, the baseline first."""
    return interleave(timed(baseline, units=units), timed(ours, units=units), rounds=rounds)


def print_header() -> None:
    _print_cells("work", "baseline", "ours", "ratio", "target", "")


def print_row(work: str, baseline: Timing, ours: Timing, target: float | None = None) -> bool:
    """Print one comparison, and say whether ours is at least `target` times as fast as the baseline."""
    ratio = baseline.median / ours.median
    holds = target is None or ratio >= target
    goal, verdict = ("-", "") if target is None else (f"{target:g}x", "holds" if holds else "MISSED")
    _print_cells(work, str(baseline), str(ours), f"{ratio:.2f}x", goal, verdict)
    return holds


def _print_cells(work: str, baseline: str, ours: str, ratio: str, target: str, verdict: str) -> None:
    print(f"{work:<58} {baseline:>16} {ours:>16} {ratio:>9} {target:>7}  {verdict}".rstrip(), flush=True)
