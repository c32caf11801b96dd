"""The host's memory beyond what the program needs as plain OpenMP."""

from dataclasses import replace
from functools import partial

import build
import catalogue
import rivals
from bench import MIB, Bench, Group
from catalogue import OVERWRITE, Workload
from race import race
from rows import Row, at_most, mebibytes

ENGINES = ("threads", "processes")


def measure(kind: str, workload: Workload, bench: Bench) -> list[Row]:
    own = {engine: rivals.OpenMr(bench, workload, engine, watch_memory=True) for engine in ENGINES}
    plain = rivals.plain([build.openmp(bench, workload, build.CLANG)], watch_memory=True)
    samples = race(bench, workload, {**own, "OpenMP": plain})
    peaks = {name: [sample.run.own_peak for sample in samples[name]] for name in samples}
    size = 8 * workload.size(bench) // MIB
    goal = at_most(64 + (1.1 * size if kind == "output" else 0))
    return [
        Row(
            f"{size} MiB of {kind} on `{engine}`",
            [(peak - base) / MIB for peak, base in zip(peaks[engine], peaks["OpenMP"], strict=True)],
            "MiB",
            goal,
            f"{engine} {mebibytes(peaks[engine])}, OpenMP {mebibytes(peaks['OpenMP'])}",
        )
        for engine in ENGINES
    ]


GROUP = Group(
    "Host memory beyond the program's own",
    "The peak of the host process, with its memory files but without the copy that its workers share, less that of the plain program. The goal is 64 MiB plus 1.1 "
    "times the bytes changed.",
    {
        "output": partial(measure, "output", replace(OVERWRITE, full_size=1 << 26, quick_size=1 << 23)),
        "input": partial(measure, "input", replace(catalogue.empty_mapper(512), quick_size=1 << 23)),
    },
)
