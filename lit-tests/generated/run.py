"""Generates tagged programs from seeds, and compares each engine and CPU variant with plain OpenMP."""

import argparse
import math
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from batch import Result, Verdict, batches, try_batch
from program import generate

ROOT = Path(__file__).resolve().parents[2]
# The shares of all seeds that a long run may have.
LIMITS = {Verdict.SKIPPED: 0.03, Verdict.FELL_BACK: 0.2, Verdict.REFUSED: 0.01}


def seed_of_commit() -> int:
    """Gives each commit other programs to try, and 0 outside a checkout."""
    if not shutil.which("git"):
        return 0
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True, check=False)
    return int(head.stdout[:7], 16) if head.returncode == 0 else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    release = ROOT / "target" / "release"
    parser.add_argument("--bin", type=Path, default=release, metavar="DIR", help="the folder that holds omr-cc")
    parser.add_argument("--first", type=int, metavar="SEED", help="the first seed (default: from the commit's hash)")
    parser.add_argument("--count", type=int, default=40, metavar="N", help="how many seeds (default: 40)")
    parser.add_argument("--jobs", type=int, default=1, metavar="J", help="how many at a time (default: 1)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where failures stay (default: a temporary folder)")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    if arguments.first is None:
        arguments.first = seed_of_commit()
    if arguments.first < 0:
        parser.error("--first must be at least 0")
    arguments.bin = arguments.bin.resolve()
    for tool in (arguments.bin / "omr-cc", arguments.bin / "omr-c++", "clang-19", "clang++-19", "ld.lld-19"):
        if not shutil.which(tool):
            parser.error(f"{tool} is missing")
    return arguments


def report(results: list[Result], counts: Counter[Verdict], arguments: argparse.Namespace) -> None:
    for result in results:
        counts[result.verdict] += 1
        if result.verdict is Verdict.FAILED:
            again = shlex.join([sys.argv[0], "--bin", str(arguments.bin), "--first", str(result.seed), "--count", "1"])
            print(f"FAIL seed {result.seed}: {result.detail}\nTo repeat it: python3 {again}\n")
        elif result.verdict in (Verdict.SKIPPED, Verdict.REFUSED):
            print(f"{result.verdict.name} seed {result.seed}: {result.detail}")
    totals = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)
    print(f"{counts.total()} of {arguments.count}: {totals}", flush=True)


def within_limits(counts: Counter[Verdict]) -> bool:
    """A run in which many seeds tested only clang must not pass."""
    within = True
    for verdict, share in LIMITS.items():
        expected = share * counts.total()
        # Three standard deviations, so that a short run does not fail by its draw of seeds.
        allowed = math.ceil(expected + 3 * math.sqrt(expected * (1 - share)))
        if counts[verdict] > allowed:
            print(f"FAIL: {counts[verdict]} seeds {verdict.value}, and at most {allowed} may")
            within = False
    return within


def main() -> int:
    arguments = parse_arguments()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(arguments.first, arguments.first + arguments.count)
    print(f"Seeds {seeds[0]} to {seeds[-1]}", flush=True)
    counts: Counter[Verdict] = Counter()
    running: set[Future[list[Result]]] = set()

    def wait_until(at_most: int) -> None:
        while len(running) > at_most:
            for finished in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(finished)
                report(finished.result(), counts, arguments)

    # Nothing is queued, so an interrupt has only the running batches to wait for.
    with ThreadPoolExecutor(arguments.jobs) as pool:
        try:
            for batch in batches(map(generate, seeds)):
                wait_until(arguments.jobs - 1)
                running.add(pool.submit(try_batch, arguments.bin, arguments.keep, batch))
            wait_until(0)
        except KeyboardInterrupt:
            print("Interrupted; the running batches will finish", flush=True)
            wait_until(0)
            return 130
    return 0 if within_limits(counts) and not counts[Verdict.FAILED] else 1


if __name__ == "__main__":
    sys.exit(main())
