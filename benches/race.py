"""Runs rivals in turns, and holds their results against each other."""

import math
import statistics
from collections.abc import Iterable, Mapping

from bench import Bench
from catalogue import Workload
from launch import BenchError
from rivals import Rival, Sample
from rows import SPEED, Goal, Row, duration, ratios

# Fusing changes the last bits of a sum, and moves about one sample of pi in ten million across the circle.
TOLERANCE = 1e-6


class Race(dict[str, list[Sample]]):
    """Each rival's samples, in the order of the rounds."""

    def times(self, name: str) -> list[float]:
        return [sample.seconds for sample in self[name]]

    def fastest(self, names: Iterable[str]) -> str:
        return min(names, key=lambda name: statistics.median(self.times(name)))

    def speed(self, what: str, own: str, peers: Iterable[str], goal: Goal | None = None) -> Row:
        """Against the fastest of the peers."""
        peers = list(peers)
        detail = ", ".join(f"{name} {duration(self.times(name))}" for name in (own, *peers))
        return Row(what, ratios(self.times(self.fastest(peers)), self.times(own)), SPEED, goal, detail)


def take_turns(rounds: int, rivals: Mapping[str, Rival]) -> Race:
    """Each round starts with another rival, so none always inherits the same state of the machine."""
    names, samples = list(rivals), Race({name: [] for name in rivals})
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            samples[name].append(rivals[name]())
    return samples


def check(bench: Bench, workload: Workload, samples: Mapping[str, list[Sample]]) -> None:
    results = [(name, sample) for name, own in samples.items() for sample in own if sample.checksum is not None]
    reals = [sample.real for _, sample in results if sample.real is not None]
    expected = workload.expected(bench)
    if workload.contract == "fast" and reals:
        agree = all(math.isclose(real, reals[0], rel_tol=TOLERANCE) for real in reals)
    else:
        agree = len({expected, *(sample.checksum for _, sample in results)} - {None}) == 1
    if not agree or not all(map(math.isfinite, reals)):
        printed = sorted({f"{name}: {' '.join(sample.run.stdout.split()[1:])}" for name, sample in results})
        raise BenchError(f"the results differ: {'; '.join(printed)}" + (f"; not {expected:x}" if expected else ""))


def race(bench: Bench, workload: Workload, rivals: Mapping[str, Rival], rounds: int | None = None) -> Race:
    samples = take_turns(rounds or bench.rounds, rivals)
    check(bench, workload, samples)
    return samples
