"""Each engine without OMR_STRICT, against the same source as plain OpenMP."""

from functools import partial

import build
import rivals
from bench import Bench, Case, Group
from catalogue import WORKLOADS, Workload, empty_entry
from places import HERE
from race import race
from rows import SPEED, Row, at_least, duration, ratios

from groups.clusters import LAYOUTS

GOAL = at_least(0.90)
ALL = {**WORKLOADS, "empty-entry": empty_entry(100_000)}
# Much work on no data, little work on much data, and many short entries.
ON_CLUSTERS = ("pi", "vector-add", "stencil")


def measure(engine: str, name: str, workload: Workload, bench: Bench) -> list[Row]:
    place = bench.cluster(LAYOUTS[engine]) if engine in LAYOUTS else HERE
    own = rivals.OpenMr(bench, workload, engine, place, strict=False)
    plain = rivals.plain([build.openmp(bench, workload, build.CLANG)], place)
    samples = race(bench, workload, {engine: own, "OpenMP": plain})
    own_walls, plain_walls = ([sample.run.wall for sample in samples[rival]] for rival in (engine, "OpenMP"))
    where = samples[engine][-1].placement()
    detail = f"{engine} {duration(own_walls)}, OpenMP {duration(plain_walls)}; entries: {where}"
    return [
        Row(f"{name} on `{engine}`, whole program", ratios(plain_walls, own_walls), SPEED, GOAL, detail),
        samples.speed(f"{name} on `{engine}`, warm", engine, ["OpenMP"], GOAL),
    ]


CASES: dict[str, Case] = {
    **{name: partial(measure, "processes", name, workload) for name, workload in ALL.items()},
    **{
        f"{engine}-{name}": partial(measure, engine, name, workload)
        for engine in LAYOUTS
        for name, workload in ALL.items()
    },
}
GROUP = Group(
    "Without `OMR_STRICT`, against plain OpenMP",
    "Both are built with the same flags, without `-march`, and keep their arrays in memory. A whole program includes "
    "starting and ending the engine. A cluster's nodes share the host's two cores.",
    CASES,
    frozenset(f"{engine}-{name}" for engine in LAYOUTS for name in ALL if name not in ON_CLUSTERS),
)
