"""Runs many cases side by side, each in a process and a cluster of its own."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workload
from machines import CASE_SECONDS

CASE = Path(__file__).with_name("case.py")


def run_case(binaries: Path, program: bytes, name: str) -> dict:
    start = time.monotonic()
    try:
        streams = {"input": program, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # Without -E, PYTHONOPTIMIZE would turn every assertion off.
        command = [sys.executable, "-E", CASE, name, binaries.resolve()]
        result = subprocess.run(command, timeout=CASE_SECONDS, check=False, **streams)
        output = result.stdout
        outcome = json.loads(output.splitlines()[-1]) if result.returncode == 0 else {"verdict": "failed"}
    except subprocess.TimeoutExpired as error:
        output, outcome = error.stdout or b"", {"verdict": "hang"}
    line = f"{outcome['verdict']:12} {name} ({time.monotonic() - start:.0f} s)\n"
    details = output.decode(errors="replace") + "\n"
    if outcome["verdict"] == "passed":
        details = "".join(f"{'':12} {figures}\n" for figures in re.findall(r"(?m)^measured: (.*)", details))
    print(line + details, end="", flush=True)
    return outcome


def run_cases(binaries: Path, names: list[str], jobs: int) -> list[dict]:
    program = workload.build(binaries)
    start = time.monotonic()
    pool = ThreadPoolExecutor(jobs)
    try:
        outcomes = list(pool.map(partial(run_case, binaries, program), names))
    finally:
        pool.shutdown(cancel_futures=True)
    for name, outcome in zip(names, outcomes, strict=True):
        if outcome["verdict"] != "passed":
            print(f"{outcome['verdict']}: {name}")
    verdicts = Counter(outcome["verdict"] for outcome in outcomes)
    print(
        f"{verdicts['passed']} passed, {verdicts['wrong result']} wrong results, {verdicts['hang']} hangs,"
        f" {verdicts['failed']} other failures in {time.monotonic() - start:.0f} s"
    )
    return outcomes
