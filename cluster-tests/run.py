#!/usr/bin/env python3
"""Runs OpenMR on real Spark, Slurm and Open MPI clusters that live in namespaces of this machine. Needs root."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import clusters


def run_with(engine: str, command: list[str]) -> int:
    # The command's own files may well be in /tmp. The nodes still do not see them.
    cluster = clusters.start(engine, private_tmp=False)
    settings = {name: value for name, value in os.environ.items() if name.startswith("OMR_")}
    env = {**os.environ, **cluster.env, **settings}
    status = subprocess.run([*cluster.host.prefix(Path.cwd()), *command], env=env, check=False).returncode
    return status if status >= 0 else 128 - status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    one = modes.add_parser("with", help="run a command on a cluster's host; daemons log to /run/cluster/logs")
    one.add_argument("engine", choices=clusters.ENGINES)
    one.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    return run_with(arguments.engine, arguments.command)


if __name__ == "__main__":
    sys.exit(main())
