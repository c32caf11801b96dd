"""Regions in which OpenMR's own work could outweigh the program's, against the same source as plain OpenMP."""

from dataclasses import replace
from functools import partial

import build
import rivals
from bench import MIB, Bench, Group
from catalogue import Workload
from places import HERE
from race import race
from rivals import Rival
from rows import TIME, Row, at_least, at_most, duration, mebibytes

ENGINES = ("threads", "processes")
HISTOGRAM = Workload("atomic_histogram.c", 1 << 24, 1 << 18)
WORKLOADS = {
    "private-histogram": Workload("private_histogram.c", 50_000, 2000),
    "array-reduction": Workload("array_reduction.c", 200, 5, many_entries=True),
    "best-in-critical": Workload("best_in_critical.c", 400_000, 10_000),
    "longest-first": Workload("longest_first.c", 32, 2),
    "pruning": Workload("pruning.c", 100_000_000, 1_000_000),
    "rare-atomic": Workload("rare_atomic.c", 1 << 25, 1 << 19),
    "atomic-counts": HISTOGRAM,
    "atomic-weights": HISTOGRAM.defining("WEIGHTS"),
    "printing": Workload("printing.c", 2_000_000, 20_000),
}
# Private sums that are merged once in a `critical` block are the commonest of these shapes.
SPEED_GOALS = dict.fromkeys(WORKLOADS, 0.8) | {"private-histogram": 0.95}
LINK_SECONDS = 60


def contenders(bench: Bench, workload: Workload, watch_memory: bool) -> dict[str, Rival]:
    own = {name: rivals.OpenMr(bench, workload, name, strict=False, watch_memory=watch_memory) for name in ENGINES}
    return {**own, "OpenMP": rivals.plain([build.openmp(bench, workload, build.CLANG)], watch_memory=watch_memory)}


def speeds(bench: Bench, name: str, workload: Workload) -> list[Row]:
    samples = race(bench, workload, contenders(bench, workload, watch_memory=False))
    rows = []
    for engine in ENGINES:
        row = samples.speed(f"{name} on `{engine}`", engine, ["OpenMP"], at_least(SPEED_GOALS[name]))
        rows.append(replace(row, detail=f"{row.detail}; entries: {samples[engine][-1].placement()}"))
    return rows


def peaks(bench: Bench, name: str, workload: Workload) -> list[Row]:
    """In a round of their own, since watching takes time from the cores that are measured."""
    samples = race(bench, workload, contenders(bench, workload, watch_memory=True), rounds=1)
    runs = {rival: sample.run for rival, (sample,) in samples.items()}
    plain = runs["OpenMP"].family_peak
    return [
        Row(
            f"{name} on `{engine}`, memory",
            [runs[engine].family_peak / MIB],
            "MiB",
            at_most(2 * plain / MIB + 64),
            f"the host process alone {mebibytes([runs[engine].own_peak])}, OpenMP {mebibytes([plain])}",
        )
        for engine in ENGINES
    ]


def measure(name: str, workload: Workload, bench: Bench) -> list[Row]:
    untimed = workload.defining("PIPE") if name == "printing" else workload
    return [*speeds(bench, name, workload), *peaks(bench, name, untimed)]


def linking(bench: Bench) -> list[Row]:
    """One round, since compiling takes many seconds."""
    classes, folder = bench.size(160, 5), build.BUILT / "many_classes"
    folder.mkdir(parents=True, exist_ok=True)
    compiler, program = [str(bench.binaries / "omr-c++"), "-O2"], folder / "many_classes"
    macro = "-DUNRELATED_CLASSES=" + " ".join(f"UNRELATED({number})" for number in range(classes))
    objects = {source: folder / f"{source.stem}.o" for source in sorted(build.WORKLOADS.glob("many_classes/*.cpp"))}
    compiling = sum(
        HERE.run([*compiler, macro, "-c", str(source), "-o", str(made)], {}).wall for source, made in objects.items()
    )
    link = HERE.run(["timeout", str(LINK_SECONDS), *compiler, *map(str, objects.values()), "-o", str(program)], {}).wall
    # The program checks its result. A link that saved time by refusing the region fails here too.
    HERE.run([str(program)], {"OMR_ENGINE": "processes", "OMR_STRICT": "1"})
    what = f"Linking one virtual call beside {classes} unrelated classes, against compiling them"
    detail = f"linking {duration([link])}, compiling {duration([compiling])}"
    return [Row(what, [link / compiling], TIME, at_most(1), detail)]


GROUP = Group(
    "Costly shapes, against plain OpenMP",
    "Both are built with the same flags, without `-march`, and `processes` runs without `OMR_STRICT`. There is no "
    "warm-up, so a time includes starting the engine. Memory is the peak of the program with its workers, and its goal "
    "is twice OpenMP's plus 64 MiB. `printing` is timed into `/dev/null`, and its memory is taken while a pipe's reader "
    f"checks the text. A link fails after {LINK_SECONDS} s.",
    {**{name: partial(measure, name, workload) for name, workload in WORKLOADS.items()}, "linking": linking},
)
