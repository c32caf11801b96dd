"""The measurements, by the name that selects them."""

from groups import (
    applications,
    auto,
    clusters,
    costs,
    datasets,
    entry,
    feeding,
    memory,
    processes,
    scaling,
    simulated,
    steps,
    threads,
    traffic,
)

GROUPS = {
    "threads": threads.GROUP,
    "processes": processes.GROUP,
    "steps": steps.GROUP,
    "datasets": datasets.GROUP,
    "slurm": clusters.SLURM,
    "spark": clusters.SPARK,
    "feeding": feeding.GROUP,
    "bytes": traffic.BYTES,
    "again": traffic.AGAIN,
    "entry": entry.GROUP,
    "auto": auto.GROUP,
    "costs": costs.GROUP,
    "applications": applications.GROUP,
    "memory": memory.GROUP,
    "scaling": scaling.GROUP,
    "simulated": simulated.GROUP,
}
