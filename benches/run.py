#!/usr/bin/env python3
"""Measures OpenMR against its peers and its goals, and writes results.md and plots under target/bench."""

import argparse
import fcntl
import os
import sys
import time
import traceback
from pathlib import Path

import report
import results
from bench import OUT, SCRATCH, Bench, Case, empty_store
from groups import GROUPS
from launch import BenchError
from places import CHECKOUT, CORES
from results import Outcome


def select(names: list[str], slow_too: bool) -> dict[str, list[str]]:
    """The cases of each group that the names ask for."""
    chosen: dict[str, list[str]] = {}
    for name in names or GROUPS:
        group, _, case = name.partition("/")
        if group not in GROUPS:
            sys.exit(f"No group is named {group}. Choose among {', '.join(GROUPS)}.")
        _, _, cases, slow = GROUPS[group]
        if case and case not in cases:
            sys.exit(f"{group} has no {case}. Choose among {', '.join(cases)}.")
        chosen.setdefault(group, []).extend([case] if case else (one for one in cases if slow_too or one not in slow))
    return chosen


def attempt(bench: Bench, case: Case) -> Outcome:
    outcome, start = Outcome(time.strftime("%Y-%m-%d %H:%M")), time.monotonic()
    try:
        measured = case(bench)
        outcome.rows, outcome.markdown = ([], measured) if isinstance(measured, str) else (measured, "")
    except Exception as error:  # noqa: BLE001 (one failure must not lose the other rows)
        print(error if isinstance(error, BenchError) else traceback.format_exc(), file=sys.stderr)
        outcome.error = str(error) or repr(error)
        bench.stop_cluster()
    outcome.seconds = time.monotonic() - start
    return outcome


def run_group(bench: Bench, folder: Path, group: str, cases: list[str]) -> bool:
    """Whether every case gave its figures."""
    print(f"\n## {GROUPS[group].title}\n", flush=True)
    worked = True
    try:
        for case in cases:
            outcome = attempt(bench, GROUPS[group].cases[case])
            results.save(folder, group, case, outcome)
            print(outcome.markdown or "\n".join(report.lines(case, outcome)), flush=True)
            worked &= not outcome.error
    finally:
        bench.stop_cluster()
        empty_store()
    return worked


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, metavar="N", help="turns of each rival (default: 3, and 1 against Java)")
    release = CHECKOUT / "target/release"
    parser.add_argument("--bin", type=Path, default=release, metavar="DIR", help="the folder that holds omr-cc")
    parser.add_argument("--quick", action="store_true", help="tiny sizes and one round, kept in target/bench/quick")
    parser.add_argument("--all", action="store_true", help="also run the slow cases, which --list marks with *")
    parser.add_argument("--list", action="store_true", help="name the groups and their cases")
    parser.add_argument("--report", action="store_true", help="only make the table and plots from the kept results")
    parser.add_argument("names", nargs="*", metavar="GROUP[/CASE]", help="all groups by default")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse()
    if options.list:
        for name, group in GROUPS.items():
            print(f"{name}:", *(case + "*" * (case in group.slow) for case in group.cases))
        return 0
    chosen = {} if options.report else select(options.names, options.all)
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < CORES:
        sys.exit(f"The benchmark needs {CORES} cores.")
    # Every rival, daemon and node inherits these.
    os.sched_setaffinity(0, cores[:CORES])
    bench = Bench(
        options.bin.resolve(), options.rounds or (1 if options.quick else 3), options.rounds or 1, options.quick
    )
    folder = OUT / "quick" if options.quick else OUT
    for needed in (folder, SCRATCH):
        needed.mkdir(parents=True, exist_ok=True)
    with (SCRATCH / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("Another run of the benchmark is under way, and the two would disturb each other.")
        worked = [run_group(bench, folder, group, cases) for group, cases in chosen.items()]
        print(f"\nWrote {report.write(folder, options.quick)}")
    return 0 if all(worked) else 1


if __name__ == "__main__":
    sys.exit(main())
