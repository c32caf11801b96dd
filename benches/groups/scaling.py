"""Ten times the data, iterations or regions: the cost of compiling, and of running on `processes`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import build
from bench import SCRATCH, Bench, Group
from catalogue import WORKLOADS, Workload
from places import HERE
from race import check, take_turns
from rivals import OpenMr, Rival, Sample, plain
from rows import Row, at_most, duration, mebibytes, ratios

GROWTH, GOAL = "times as much", at_most(11)
SCALES = (1, 10)
REGION = """
static void region{number}(void) {{
#pragma omp mapreduce for
  for (long i = 0; i < WORDS; i++) words[i] = words[i] * {factor} + i;
}}
"""


def many_regions(count: int) -> Workload:
    """Writes a source whose regions all differ."""
    head = '#include "elements.h"\n#include "timing.h"\nenum { WORDS = 1 << 16 };\nstatic uint64_t words[WORDS];\n'
    regions = "".join(REGION.format(number=number, factor=2 * number + 3) for number in range(count + 1))
    calls = ", ".join(f"region{number + 1}()" for number in range(count))
    source = SCRATCH / f"regions{count}.c"
    source.write_text(f"{head}{regions}int main(void) {{ TIME(region0(), ({calls}), sum_weighted(words, WORDS)); }}\n")
    return Workload(str(source), count, count)


def sized(name: str, full: int, quick: int, bench: Bench, scale: int) -> Workload:
    return replace(WORKLOADS[name], full_size=scale * full, quick_size=scale * quick, repeat=1)


def compiling(bench: Bench, workload: Workload) -> Rival:
    command, _ = build.prepare(workload.source, build.tagged(workload), build.omr_cc(bench, workload))

    def compile_once() -> Sample:
        run = HERE.run(command, {}, watch_memory=True)
        return Sample(run.wall, run)

    return compile_once


def growth(what: str, small: list[Sample], large: list[Sample]) -> list[Row]:
    times = [[sample.seconds for sample in samples] for samples in (large, small)]
    peaks = [[sample.run.family_peak for sample in samples] for samples in (large, small)]
    return [
        Row(f"{what}: time", ratios(*times), GROWTH, GOAL, f"{duration(times[1])}, then {duration(times[0])}"),
        Row(f"{what}: memory", ratios(*peaks), GROWTH, GOAL, f"{mebibytes(peaks[1])}, then {mebibytes(peaks[0])}"),
    ]


def measure(what: str, make: Callable[[Bench, int], Workload], bench: Bench) -> list[Row]:
    workloads = {str(scale): make(bench, scale) for scale in SCALES}
    compiles = take_turns(bench.rounds, {scale: compiling(bench, workload) for scale, workload in workloads.items()})
    own = {scale: OpenMr(bench, workload, "processes", watch_memory=True) for scale, workload in workloads.items()}
    runs = take_turns(bench.rounds, own)
    for scale, workload in workloads.items():
        reference = plain([build.openmp(bench, workload, build.CLANG, build.NATIVE)])()
        check(bench, workload, {"processes": runs[scale], "clang": [reference]})
    return [*growth(f"{what}, running", *runs.values()), *growth(f"{what}, compiling", *compiles.values())]


GROUP = Group(
    "Ten times as much",
    "Data is vector add over static arrays, iterations are batches of pi, and regions are generated loops in one file. "
    "The time of a run leaves out the start of `processes`. Memory is the peak of all the processes together.",
    {
        "data": partial(measure, "data", partial(sized, "vector-add", 1 << 21, 1 << 17)),
        "iterations": partial(measure, "iterations", partial(sized, "pi", 6000, 200)),
        "regions": partial(measure, "regions", lambda bench, scale: many_regions(scale * bench.size(10, 1))),
    },
)
