"""What the host sends to its workers, by OMR_STATS."""

from dataclasses import replace
from functools import partial

import catalogue
import rivals
from bench import MIB, Bench, Group
from catalogue import OVERWRITE, SCATTER, WORKLOADS, Workload
from places import HERE
from race import race
from rows import TIME, Row, at_most, duration, mebibytes, ratios

from groups.clusters import LAYOUTS

LAYOUT = LAYOUTS["mpi"]
SIZE = "times the size"
TABLE = 128 * MIB
# Headers, the stack and the blocks at an array's ends travel too.
SLACK = 0.01


def sent(what: str, workload: Workload, size: int, bound: float, bench: Bench) -> list[Row]:
    own = rivals.OpenMr(bench, workload.waiting_for_nodes(), "mpi", bench.cluster(LAYOUT), nodes=LAYOUT.nodes)
    samples = race(bench, workload, {"mpi": own, "clang": rivals.native(bench, workload)})
    counts = [sample.entries[-1]["bytes_in"] for sample in samples["mpi"]]
    detail = f"{mebibytes(counts)} for {mebibytes([size])}"
    return [Row(what, [count / size for count in counts], SIZE, at_most(bound), detail)]


def arrays(what: str, workload: Workload, count: int, bound: float, bench: Bench) -> list[Row]:
    return sent(what, workload, count * 8 * workload.size(bench), bound, bench)


def again(engine: str, bench: Bench) -> list[Row]:
    workload = catalogue.empty_mapper(1024, entries=2)
    own = rivals.OpenMr(bench, workload.waiting_for_nodes(), engine, bench.cluster(LAYOUT) if engine == "mpi" else HERE)
    samples = race(bench, workload, {engine: own})[engine]
    first, second = ([sample.entries[index]["seconds"] for sample in samples] for index in (-2, -1))
    counts, size = [sample.entries[-1]["bytes_in"] for sample in samples], 8 * workload.size(bench)
    shares = [100 * count / size for count in counts]
    return [
        Row(f"sent again on `{engine}`", shares, "%", at_most(0.1), f"{mebibytes(counts)} of {mebibytes([size])}"),
        Row(
            f"second entry on `{engine}`",
            ratios(second, first),
            TIME,
            at_most(0.1),
            f"first {duration(first)}, second {duration(second)}",
        ),
    ]


SHARED = replace(WORKLOADS["lookups"], full_size=40_000_000).defining("COLD")
BYTES = Group(
    "Bytes sent",
    f"`bytes_in` of one entry on {LAYOUT.nodes} nodes of the `mpi` engine. Where the goal is once or never, "
    f"{SLACK:.0%} is allowed for headers and the program's other memory.",
    {
        "once": partial(sent, "a table that all read, for each node", SHARED, LAYOUT.nodes * TABLE, 1 + SLACK),
        "scatter": partial(arrays, "scattered arrays", SCATTER, 2, 1.1),
        "scatter-clauses": partial(arrays, "scattered arrays, with clauses", SCATTER.defining("CLAUSES"), 2, 1.1),
        "overwrite": partial(arrays, "overwritten output", OVERWRITE, 1, SLACK),
        "overwrite-clauses": partial(
            arrays, "overwritten output, with a clause", OVERWRITE.defining("CLAUSES"), 1, SLACK
        ),
    },
)
AGAIN = Group(
    "Entering again with unchanged input",
    "The empty mapper runs twice over the same memory. `mpi` has two nodes, whose links are not limited.",
    {engine: partial(again, engine) for engine in ("processes", "mpi")},
)
