"""Holds time loops with random regions and host code against plain OpenMP, and kills or freezes workers at random.

The seed chooses the loop, the number of workers, whether they connect to each other, and the faults.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from like_openmp import TEAM, build, untagged

SOURCE = Path(__file__).resolve().parent.parent / "residence" / "Inputs" / "random_steps.c"
ACTIONS = 100
PATIENCE_SECONDS = 240


def entries(stats: Path) -> list[dict[str, Any]]:
    """Without the last line, which may be unfinished."""
    return [json.loads(line) for line in stats.read_text().split("\n")[:-1]]


def strike(entry: dict[str, Any], dice: random.Random) -> None:
    workers = [int(node.split()[-1]) for node in entry["nodes"] if node.startswith("worker process")]
    for worker in dice.sample(workers, dice.randint(min(1, len(workers)), len(workers))):
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGSTOP if dice.random() < 0.1 else signal.SIGKILL)


def try_seed(seed: int, folder: Path, has_faults: bool) -> Counter[str]:
    dice, arguments = random.Random(seed), [str(seed), str(ACTIONS)]
    wanted = subprocess.check_output([folder / "plain", *arguments], env=os.environ | {"OMP_NUM_THREADS": "1"})
    stats, output = folder / f"{seed}.stats", folder / f"{seed}.output"
    stats.touch()
    settings = {
        "OMR_ENGINE": "processes",
        "OMR_PLACEMENT": "engine",
        "OMR_WORKERS": dice.choice("2334"),
        "OMR_PEERS": dice.choice("0111"),
        "OMR_CHECKPOINT": dice.choice(["", "", "", "0", "1"]),
        "OMR_NODE_TIMEOUT": "3" if has_faults else "",
        "OMR_STATS": str(stats),
        "OMP_NUM_THREADS": TEAM,
        "KMP_BLOCKTIME": dice.choice(["0", "1"]),
    }
    strikes = sorted(dice.sample(range(5, ACTIONS * 2 // 3), 3)) if has_faults else []
    with output.open("wb") as out, tempfile.TemporaryFile() as errors:
        program = subprocess.Popen(
            [folder / "subject", *arguments], env=os.environ | settings, stdout=out, stderr=errors
        )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while program.poll() is None:
            time.sleep(dice.uniform(0, 0.01))
            if strikes and stats.read_bytes().count(b"\n") > strikes[0]:
                strikes.pop(0)
                strike(entries(stats)[-1], dice)
            if time.monotonic() > deadline:
                program.kill()
        errors.seek(0)
        if program.returncode or output.read_bytes() != wanted:
            print(f"seed {seed} with {settings}: status {program.returncode}, {errors.read()!r}", file=sys.stderr)
            return Counter(failed=1)
    lines = entries(stats)
    return Counter(
        entries=len(lines),
        steps=sum(line["resident"] for line in lines),
        replayed=sum(line["replayed_entries"] for line in lines),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--faults", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(options.jobs) as pool:
        folder = Path(name)
        (folder / SOURCE.name).write_text(untagged(SOURCE.read_text()))
        build(["clang", "-fopenmp", "-O1", folder / SOURCE.name], folder / "plain")
        build(["omr-cc", "-O2", SOURCE], folder / "subject")
        seeds = range(options.first, options.first + options.count)
        totals = sum(pool.map(lambda seed: try_seed(seed, folder, options.faults), seeds), Counter[str]())
    print(dict(totals))
    if totals["failed"]:
        sys.exit("some seeds have failed")
    if totals["steps"] < totals["entries"] / 4 or (options.faults and not totals["replayed"]):
        sys.exit("too little has stayed on the workers to prove anything")


if __name__ == "__main__":
    main()
