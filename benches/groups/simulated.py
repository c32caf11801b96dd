"""The host's own code with hundreds and thousands of worker slots that only wait."""

import subprocess
from functools import partial

from bench import Bench, Group
from places import CHECKOUT

COMMAND = ["cargo", "run", "--release", "--locked", "-p", "omr-engines", "--example"]


def measure(example: str, _: Bench) -> str:
    return subprocess.run([*COMMAND, example], cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True).stdout


GROUP = Group(
    "Past two cores (simulated)",
    "",
    {"many-slots": partial(measure, "many_slots"), "many-steps": partial(measure, "many_steps")},
)
