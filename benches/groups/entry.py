"""The time of an entry that does nothing."""

from collections.abc import Iterable
from dataclasses import replace

import rivals
from bench import Bench, Group
from catalogue import empty_entry
from race import Race, race
from rows import TIME, Goal, Row, at_most, duration, ratios

from groups.clusters import LAYOUTS


def times(samples: Race, name: str, entries: int) -> list[float]:
    return [seconds / entries for seconds in samples.times(name)]


def detail(samples: Race, names: Iterable[str], entries: int) -> str:
    return ", ".join(f"{name} {duration(times(samples, name, entries))}" for name in names)


def against(what: str, samples: Race, own: str, peers: Iterable[str], goal: Goal, entries: int) -> Row:
    figures = ratios(samples.times(own), samples.times(samples.fastest(peers)))
    return Row(what, figures, TIME, goal, detail(samples, samples, entries))


def threads(bench: Bench) -> list[Row]:
    workload = empty_entry(50_000)
    natives = rivals.natives(bench, workload)
    samples = race(bench, workload, {"threads": rivals.OpenMr(bench, workload, "threads"), **natives})
    what = "`threads`, against the faster `parallel for`"
    return [against(what, samples, "threads", natives, at_most(2), workload.size(bench))]


def processes(bench: Bench) -> list[Row]:
    workload = empty_entry(1000)
    own, entries = rivals.OpenMr(bench, workload, "processes"), workload.size(bench)
    samples = race(bench, workload, {"processes": own, "omp target": rivals.target(bench, workload)})
    figures = [seconds * 1e6 for seconds in times(samples, "processes", entries)]
    return [Row("`processes`", figures, "µs", at_most(200), detail(samples, samples, entries))]


def spark(bench: Bench) -> list[Row]:
    # Beside a job, a line of statistics costs nothing.
    workload, cluster = replace(empty_entry(100), many_entries=False), bench.cluster(LAYOUTS["spark"])
    own, entries = rivals.OpenMr(bench, workload, "spark", cluster), workload.size(bench)
    samples = race(bench, workload, {"spark": own, "Java": rivals.java(bench, workload, cluster)}, bench.java_rounds)
    return [against("Spark, against a bare Java job", samples, "spark", ["Java"], at_most(1.5), entries)]


GROUP = Group(
    "An empty entry",
    "The mean of many entries, after as many again. The Java job counts a ready RDD with one partition for each core.",
    {"threads": threads, "processes": processes, "spark": spark},
)
