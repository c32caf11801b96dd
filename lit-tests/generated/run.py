"""Generates tagged programs from seeds, and compares each engine with a serial run."""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from check import CheckError, ClangFaultError, check
from program import generate

RELEASE = Path(__file__).resolve().parents[2] / "target" / "release"
SKIPPED = "skipped"


def try_seed(binaries: Path, keep: Path | None, seed: int) -> str | None:
    """Returns what went wrong, if anything did."""
    if keep:
        folder = keep / f"seed-{seed}"
        folder.mkdir(parents=True, exist_ok=True)
    else:
        folder = Path(tempfile.mkdtemp(prefix=f"omr-seed-{seed}-"))
    try:
        check(generate(seed), binaries, folder)
    except ClangFaultError:
        shutil.rmtree(folder)
        return SKIPPED
    except CheckError as failure:
        return f"FAIL seed {seed}, files in {folder}\n{failure}\n"
    shutil.rmtree(folder)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=RELEASE, metavar="DIR", help="the folder that holds omr-cc")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="the first seed (default: 0)")
    parser.add_argument("--count", type=int, default=40, metavar="N", help="how many seeds (default: 40)")
    parser.add_argument("--jobs", type=int, default=1, metavar="J", help="how many at a time (default: 1)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where failures stay (default: a temporary folder)")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    for tool in (arguments.bin.resolve() / "omr-cc", "clang-19"):
        if not shutil.which(tool):
            parser.error(f"{tool} is missing")

    seeds = range(arguments.first, arguments.first + arguments.count)
    failed = skipped = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for failure in pool.map(partial(try_seed, arguments.bin.resolve(), arguments.keep), seeds):
            if failure == SKIPPED:
                skipped += 1
            elif failure:
                failed += 1
                print(failure, flush=True)
    print(f"{len(seeds) - failed - skipped} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
