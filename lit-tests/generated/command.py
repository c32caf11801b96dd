"""Runs a compiler or a generated program."""

import os
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

RUN_LIMIT_SECONDS = 30


@dataclass(frozen=True)
class Outcome:
    command: str
    status: int
    output: str
    errors: str


class CheckError(Exception):
    def __init__(self, outcome: Outcome, problem: str) -> None:
        super().__init__("\n".join([f"$ {outcome.command}", problem, *outcome.errors.splitlines()[-20:]]))


class ClangFaultError(Exception):
    """The seed shows a fault that clang has without OpenMR too."""


def run(folder: Path, command: list[str], settings: dict[str, str], seconds: int = RUN_LIMIT_SECONDS) -> Outcome:
    shown = shlex.join([*(f"{name}={value}" for name, value in settings.items()), *command])
    # The caller's own settings would make a seed mean something else.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "OMR_CLANG" or not name.startswith(("OMR_", "OMP_", "KMP_"))
    }
    with subprocess.Popen(
        command,
        cwd=folder,
        # Idle threads would otherwise spin, on cores that other seeds need.
        env=inherited | {"KMP_BLOCKTIME": "0"} | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise CheckError(Outcome(shown, 0, "", ""), f"no end after {seconds} s") from None
    return Outcome(shown, process.returncode, output, errors)
