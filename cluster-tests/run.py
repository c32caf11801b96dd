#!/usr/bin/env python3
"""Runs OpenMR on real Spark, Slurm, Open MPI and Hadoop clusters in namespaces of this machine. Needs root."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import batch
import case
import clusters
import random_faults
from registry import FULL_ONLY
from sandbox import CHECKOUT
from stores import STORES

FOREIGN = ("AWS_", "HADOOP_", "SLURM_", "SPARK_", "SSH_")


def run_with(arguments: argparse.Namespace) -> int:
    if arguments.gateway and arguments.engine not in clusters.GATEWAY_ENGINES:
        sys.exit(f"--gateway goes with {', '.join(clusters.GATEWAY_ENGINES)}.")
    setup = clusters.Setup(arguments.engine, arguments.store, arguments.gateway)
    # The command's own files may well be in /tmp. The nodes still do not see them.
    cluster = clusters.start(setup, private_tmp=False)
    settings = {name: value for name, value in os.environ.items() if name.startswith("OMR_")}
    # What the caller has set for a real cluster or store must not count here.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    env = {**inherited, **cluster.client_env, **settings}
    status = subprocess.run([*cluster.client.prefix(Path.cwd()), *arguments.command], env=env, check=False).returncode
    return status if status >= 0 else 128 - status


def run_tests(arguments: argparse.Namespace) -> int:
    names = [name for name in case.test_names() if re.search(arguments.filter, name)]
    if not names:
        sys.exit(f"No test matches {arguments.filter}.")
    names = [name for name in names if arguments.full or name not in FULL_ONLY]
    if not names:
        sys.exit(f"The tests that match {arguments.filter} need --full.")
    os.environ["TEST_RESIDENT"] = "always" if arguments.steps else "0"
    outcomes = batch.run_cases(arguments.bin, names, arguments.jobs)
    return any(outcome["verdict"] != "passed" for outcome in outcomes)


def run_faults(arguments: argparse.Namespace) -> int:
    seeds = range(arguments.first, arguments.first + arguments.count)
    names = [f"{arguments.engine or random_faults.engine_of(seed)}/{case.SEED}{seed}" for seed in seeds]
    outcomes = batch.run_cases(arguments.bin, names, arguments.jobs)
    saw = {field: sum(outcome.get(field, 0) for outcome in outcomes) for field in ("retries", "copies", "fallback")}
    print(f"{saw['retries']} runs saw retries, {saw['copies']} copies of tasks, and {saw['fallback']} a fallback")
    return any(outcome["verdict"] != "passed" for outcome in outcomes)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    shared = argparse.ArgumentParser(add_help=False)
    release = CHECKOUT / "target/release"
    shared.add_argument("--bin", type=Path, default=release, metavar="DIR", help="the folder that holds omr-cc")
    shared.add_argument("--jobs", type=positive, default=3, metavar="J", help="clusters at a time (default: 3)")

    one = modes.add_parser("with", help="run a command on a cluster's host; daemons log to /run/cluster/logs")
    one.add_argument("engine", choices=clusters.KINDS)
    one.add_argument("--store", choices=STORES, help="set OMR_STORE (default: hdfs for hadoop, else s3 with --gateway)")
    one.add_argument("--gateway", action="store_true", help="run it on a laptop that reaches the host only by SSH")
    one.add_argument("command", nargs="+")
    one.set_defaults(run=run_with)

    tests = modes.add_parser("test", parents=[shared], help="run the tests, each on a fresh cluster")
    tests.add_argument("filter", nargs="?", default="", help="a regular expression, searched in SETUP/TEST")
    tests.add_argument("--full", action="store_true", help="also run the costly tests")
    tests.add_argument("--steps", action="store_true", help="keep the workload's data on the nodes")
    tests.set_defaults(run=run_tests)

    faults = modes.add_parser("faults", parents=[shared], help="run a program under random faults, once for each seed")
    faults.add_argument("--first", type=int, default=0, metavar="SEED", help="the first seed (default: 0)")
    faults.add_argument("--count", type=positive, default=6, metavar="N", help="how many seeds (default: 6)")
    faults.add_argument("--engine", choices=clusters.ENGINES, help="by default the seeds take the engines in turn")
    faults.set_defaults(run=run_faults)

    arguments = parser.parse_args()
    return int(arguments.run(arguments))


if __name__ == "__main__":
    sys.exit(main())
