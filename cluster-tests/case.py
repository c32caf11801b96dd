"""Runs one test or seed on a fresh cluster: `case.py SETUP/NAME BIN <PROGRAM`. Its outcome is the last line."""

import faulthandler
import importlib
import json
import signal
import sys
import traceback
from pathlib import Path

import clusters
import product
import random_faults
import sandbox
import workload
from machines import CASE_SECONDS, HANG_SECONDS, HangError
from program import WrongResultError
from registry import TESTS

SEED = "seed-"


def test_names() -> list[str]:
    for file in sorted(Path(__file__).parent.glob("test_*.py")):
        importlib.import_module(file.stem)
    return list(TESTS)


def run(case: str, binaries: Path) -> dict:
    setup, name = case.split("/")
    program = sys.stdin.buffer.read()
    cluster = clusters.start(clusters.Setup.parse(setup))
    workload.install(program)
    product.install(binaries)
    # A case that is killed for its time shows no logs, so it says beforehand where it waits.
    faulthandler.dump_traceback_later(CASE_SECONDS - 2 * HANG_SECONDS)
    try:
        if name.startswith(SEED):
            return {"verdict": "passed", **random_faults.run(cluster, int(name.removeprefix(SEED)))}
        assert case in test_names()
        TESTS[case](cluster)
        return {"verdict": "passed"}
    except Exception as error:  # noqa: BLE001 (the logs go with the sandbox, so any failure must show them now)
        print(clusters.log_tails(), traceback.format_exc(), sep="\n")
        return {"verdict": {WrongResultError: "wrong result", HangError: "hang"}.get(type(error), "failed")}


if __name__ == "__main__":
    sandbox.die_with_parent()
    # A shell's background job ignores Ctrl-C, and the programs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(json.dumps(run(sys.argv[1], Path(sys.argv[2]))))
