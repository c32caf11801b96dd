"""The host's own code with hundreds and thousands of worker slots that only wait."""

import subprocess

from bench import Bench, Group
from places import CHECKOUT

COMMAND = ["cargo", "run", "--release", "--locked", "-p", "omr-engines", "--example", "many_slots"]


def measure(_: Bench) -> str:
    return subprocess.run(COMMAND, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True).stdout


GROUP = Group("Past two cores (simulated)", "", {"many-slots": measure})
