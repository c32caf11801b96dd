"""Holds a tagged program against the same source under plain OpenMP.

Every task must run on the engine, unless --falls-back names the message with which no entry must, or --at-home or
--needs-host allows some on the host.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TEAM = "3"
# A fault that depends on addresses or timing may show in one run of hundreds.
REPEATS = int(os.environ.get("TEST_REPEATS", "1"))
THREADS = {"OMR_ENGINE": "threads"}
ONE_WORKER = {"OMR_ENGINE": "processes", "OMR_WORKERS": "1"}
THREE_WORKERS = {"OMR_ENGINE": "processes", "OMR_WORKERS": "3"}
# Each task costs a round trip and a batch here, so there are few.
ADVERSE = THREE_WORKERS | {"OMR_ADVERSE": "1", "OMR_TASKS": "12"}


def untagged(source: str) -> str:
    def rewrite(directive: re.Match[str]) -> str:
        return re.sub(r"\b(input|output)\([^()]*\)", "", directive[0].replace("mapreduce", "parallel", 1))

    return re.sub(r"#pragma\s+omp\s+mapreduce(?:\\\n|.)*", rewrite, source)


def run(command: list[str | Path], folder: str | None = None, **settings: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, timeout=300, check=False
    )


def run_program(program: Path, **settings: str) -> tuple[subprocess.CompletedProcess[str], dict[str, bytes]]:
    """Starts in an empty folder, and also returns the files that are left there."""
    with tempfile.TemporaryDirectory() as folder:
        result = run([program], folder, **settings)
        files = [path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith("core")]
        return result, {str(path.relative_to(folder)): path.read_bytes() for path in files}


def build(command: list[str | Path], program: Path) -> Path:
    result = run([*command, "-lm", "-o", program])
    if result.returncode:
        sys.exit(result.stderr)
    return program


def check_placement(stats: Path, engine: str, number: str | None, errors: str) -> None:
    entries = [json.loads(line) for line in stats.read_text().splitlines()]
    if number is None:
        if not any(entry["tasks"] for entry in entries):
            sys.exit(f"no task ran on {engine}: {errors}")
        for entry in entries:
            if entry["fallback"] or entry["engine"] != engine:
                sys.exit(f"not on {engine}: {entry}")
    elif engine == "processes" and not all(
        number in text for text in [errors, *(e["fallback"] or "" for e in entries)]
    ):
        sys.exit(f"wanted {number}, got {entries} and {errors!r}")


def check_at_home(stats: Path, most: int) -> None:
    counts = [json.loads(line)["host_tasks"] for line in stats.read_text().splitlines()]
    if max(counts) > most or (most and not any(counts)):
        sys.exit(f"wanted {'1 to ' if most else ''}{most} tasks at home, got {counts}")


def check_host_was_needed(stats: Path) -> None:
    entries = [json.loads(line) for line in stats.read_text().splitlines()]
    if not any(entry["host_tasks"] or "OMR305" in (entry["fallback"] or "") for entry in entries):
        sys.exit(f"no task went home: {entries}")


def check_spread(stats: Path, is_adverse: bool) -> None:
    """One worker alone would hide that a task depends on another's writes."""
    seen = set()
    for entry in map(json.loads, stats.read_text().splitlines()):
        # By default, a region that has proved tiny goes to one worker, and so may a last task that waits for the rest.
        is_first = (entry["process"], entry["region"]) not in seen
        seen.add((entry["process"], entry["region"]))
        must_spread = entry["tasks"] >= 2 if is_adverse else entry["tasks"] >= 3 and is_first
        # An entry that ends the program has no results that count.
        has_finished = sum(entry["task_counts"]) == entry["tasks"]
        if must_spread and (len(entry["nodes"]) if has_finished else entry["workers"]) < 2:
            sys.exit(f"fewer than two workers took tasks: {entry}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--levels", default="-O0 -g,-O2", help="sets of flags, separated by commas")
    parser.add_argument(
        "--same-team", action="store_true", help="run the reference on the same team, not on one thread"
    )
    parser.add_argument("--falls-back", metavar="OMRnnn")
    parser.add_argument("--at-home", type=int, default=0, metavar="MOST", help="tasks of an entry that go home")
    parser.add_argument("--needs-host", action="store_true", help="tasks go home, and whole entries may")
    parser.add_argument("--variant", help="run the tasks in this variant, on one worker")
    parser.add_argument("--vouch", metavar="NAMES", help="for -fomr-safe, which plain clang does not know")
    options, flags = parser.parse_known_args()
    is_cpp = options.source.suffix == ".cpp"
    runs = [THREADS, ONE_WORKER, THREE_WORKERS, ADVERSE]
    if options.falls_back or options.needs_host:
        runs.remove(ONE_WORKER)
    elif options.variant:
        runs = [ONE_WORKER]

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        plain = scratch / options.source.name
        plain.write_text(untagged(options.source.read_text()))
        reference = build(["clang++" if is_cpp else "clang", "-fopenmp", "-O1", plain, *flags], scratch / "plain")
        wanted, wanted_files = run_program(reference, OMP_NUM_THREADS=TEAM if options.same_team else "1")
        if not wanted.stdout:
            sys.exit("the program prints nothing to compare")
        for level in options.levels.split(","):
            command = ["omr-c++" if is_cpp else "omr-cc", *level.split(), options.source, *flags]
            command += [f"-fomr-safe={options.vouch}"] if options.vouch else []
            subject = build(command, scratch / "subject")
            for where in runs * REPEATS:
                stats = scratch / "stats"
                stats.unlink(missing_ok=True)
                settings = {"OMR_PLACEMENT": "engine", "OMR_STATS": str(stats), "OMP_NUM_THREADS": TEAM}
                settings["OMR_VARIANT"] = options.variant or ""
                got, files = run_program(subject, **where, **settings)
                if (got.returncode, got.stdout) != (wanted.returncode, wanted.stdout):
                    sys.exit(f"{level} with {where}: wanted {wanted}, got {got}")
                if files != wanted_files:
                    differing = {name for name, _ in files.items() ^ wanted_files.items()}
                    sys.exit(f"{level} with {where}: these files differ: {sorted(differing)}")
                if options.needs_host:
                    if where != THREADS:
                        check_host_was_needed(stats)
                    continue
                check_placement(stats, where["OMR_ENGINE"], options.falls_back, got.stderr)
                if where != THREADS and not options.falls_back:
                    check_at_home(stats, options.at_home)
                if where in (THREE_WORKERS, ADVERSE) and not options.falls_back:
                    check_spread(stats, where == ADVERSE)


if __name__ == "__main__":
    main()
