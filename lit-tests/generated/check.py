"""Builds one program, runs it on each engine and compares it with a serial run."""

import difflib
import itertools
import json
import math
import os
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from program import Program
from region import INEXACT, UNORDERED

TIME_LIMIT_SECONDS = 30
# Loose enough for a serial `float` sum; a lost task is usually far outside it.
ROUNDING_TOLERANCE = 0.01
NOT_PRIVATISED = "clang gives threads no private copy"
FRONT_END_ONLY = ["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-fno-crash-diagnostics"]


@dataclass(frozen=True)
class Outcome:
    command: str
    status: int
    output: str
    errors: str

    def exact(self) -> list[str]:
        """The status and the lines that must match, with those printed by one entry sorted."""
        lines = [f"status {self.status}"]
        for unordered, group in itertools.groupby(self.output.splitlines(), lambda line: line.startswith(UNORDERED)):
            masked = [INEXACT if line.startswith(INEXACT) else line for line in group]
            lines += sorted(masked) if unordered else masked
        return lines

    def inexact(self) -> list[float]:
        return [float.fromhex(line[1:]) for line in self.output.splitlines() if line.startswith(INEXACT)]


class CheckError(Exception):
    def __init__(self, outcome: Outcome, problem: str) -> None:
        super().__init__("\n".join([f"$ {outcome.command}", problem, *outcome.errors.splitlines()[-20:]]))


class ClangFaultError(Exception):
    """The seed shows a fault that clang has without OpenMR too."""


def _is_lastprivate_race(program: Program, reference: Outcome, subject: Outcome, stats: Path) -> bool:
    """As plain OpenMP, clang 19 now and then loses the value of a `lastprivate` or `linear` variable."""
    differing = set(reference.exact()) ^ set(subject.exact())
    fell_back = any(json.loads(line)["engine"] == "off" for line in stats.read_text().splitlines())
    is_affected = all(line.startswith(("both_", "last_", "linear_", "status")) for line in differing)
    return (
        program.may_fall_back
        and fell_back
        and is_affected
        and subject.status >= 0
        and any(not line.startswith("status") for line in differing)
    )


def _is_simd_collision(program: Program) -> bool:
    """An entry whose `if` is false runs clang's own code, where `simd` lanes may collide in an array reduction."""
    has_serial_entries = program.parallel_entries < program.entries
    directives = "".join(program.files.values()).replace("\\\n", "").splitlines()
    return has_serial_entries and any(" simd" in line and "reduction(" in line for line in directives)


def check(program: Program, binaries: Path, folder: Path) -> None:
    """Raises `CheckError` at the first thing that is wrong."""
    for name, text in program.files.items():
        (folder / name).write_text(text)
    # Without -fopenmp, clang ignores the tag and every other directive.
    _build(folder, ["clang-19", "-w", *program.sources, "-lm", "-o", "reference"])
    reference = _run(folder, ["./reference"], {})
    if reference.status < 0:
        raise CheckError(reference, f"the reference died of signal {-reference.status}")
    # Clang's own code for a reduction of a wide type calls libatomic.
    compiler = [str(binaries / "omr-cc"), *program.options, *program.sources]
    try:
        _build(folder, [*compiler, "-lm", "-latomic", "-o", "subject"])
    except CheckError:
        if "Stack dump" in _run(folder, [*compiler, *FRONT_END_ONLY], {}).errors:
            raise ClangFaultError from None
        raise

    placement = {"OMR_PLACEMENT": "engine"} if program.may_fall_back else {"OMR_STRICT": "1"}
    rounded: list[list[float]] = []
    for engine, extra in (("processes", program.worker_settings), ("threads", {})):
        stats = folder / f"{engine}.jsonl"
        stats.write_text("")
        settings = {"OMR_ENGINE": engine, "OMR_STATS": stats.name} | placement | program.settings | extra
        subject = _run(folder, ["./subject"], settings)
        if difference := _difference(reference, subject):
            # Tells a fault of OpenMR from one of clang's OpenMP or of the generator.
            plain = _run(folder, ["./subject"], {"OMR_ENGINE": "off"} | program.settings)
            if NOT_PRIVATISED in subject.errors or _is_lastprivate_race(program, reference, subject, stats):
                raise ClangFaultError
            if _is_simd_collision(program) and _difference(reference, plain):
                raise ClangFaultError
            verdict = "also differs" if _difference(reference, plain) else "agrees with the reference"
            raise CheckError(subject, f"{difference}\n(OMR_ENGINE=off {verdict})")
        if not program.may_fall_back:
            _check_stats(program, subject, engine, stats)
        rounded.append(subject.inexact())
        if rounded[-1] != rounded[0]:
            raise CheckError(subject, f"not the same bits: {rounded[0]} on processes, {rounded[-1]} on {engine}")


def _difference(reference: Outcome, subject: Outcome) -> str:
    lines = list(difflib.unified_diff(reference.exact(), subject.exact(), "reference", "subject", n=0, lineterm=""))
    if lines:
        return "\n".join(lines[:20])
    for expected, found in zip(reference.inexact(), subject.inexact(), strict=True):
        if not math.isclose(expected, found, rel_tol=ROUNDING_TOLERANCE):
            return f"{found} is not a rounding of {expected}"
    return ""


def _check_stats(program: Program, subject: Outcome, engine: str, stats: Path) -> None:
    entries = [json.loads(line) for line in stats.read_text().splitlines()]
    for entry in entries:
        if entry["engine"] != engine or entry["fallback"] is not None:
            raise CheckError(subject, f"an entry did not run on {engine}: {entry}")
    if not program.parallel_entries <= len(entries) <= program.entries:
        raise CheckError(subject, f"{len(entries)} entries in the stats, but {program.parallel_entries} were parallel")


def _build(folder: Path, command: list[str]) -> None:
    outcome = _run(folder, command, {})
    if outcome.status != 0:
        raise CheckError(outcome, f"the build ended with status {outcome.status}")


def _run(folder: Path, command: list[str], settings: dict[str, str]) -> Outcome:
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
        env=inherited | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output, errors = process.communicate(timeout=TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise CheckError(Outcome(shown, 0, "", ""), f"no end after {TIME_LIMIT_SECONDS} s") from None
    return Outcome(shown, process.returncode, output, errors)
