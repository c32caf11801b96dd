"""Runs one program on each engine in each CPU variant, and compares it with plain OpenMP."""

import difflib
import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from build import build_optimised_plain, variants
from command import CheckError, ClangFaultError, Outcome, run
from program import Program
from region import INEXACT, UNORDERED

# Loose enough for a serial `float` sum; a lost task is usually far outside it.
ROUNDING_TOLERANCE = 0.01
STATS = "stats.jsonl"

Entry = dict[str, Any]


class FallbackError(CheckError):
    """The result is right, but a region that must be distributed was not."""


def check(program: Program, folder: Path) -> bool:
    """Returns whether an entry fell back, or raises `CheckError` at the first thing that is wrong."""
    # On a team, clang 19 now and then loses a `lastprivate` value.
    team = {} if program.traits.needs_team else {"OMP_THREAD_LIMIT": "1", "KMP_WARNINGS": "0"}
    reference = run(folder, ["./reference", str(program.seed)], program.settings | team)
    if reference.status < 0:
        raise CheckError(reference, f"the reference died of signal {-reference.status}")

    refusal: FallbackError | None = None
    first: Outcome | None = None
    for settings in _runs(program):
        (folder / STATS).write_text("")
        subject = run(folder, ["./subject", str(program.seed)], settings | program.settings | {"OMR_STATS": STATS})
        entries = [json.loads(line) for line in (folder / STATS).read_text().splitlines()]
        if difference := _difference(reference, subject):
            _excuse_clang(program, folder, reference, subject, entries)
            raise CheckError(subject, difference)
        if "OMR_ENGINE" in settings and (problem := _fallback(program, subject, settings, entries)):
            refusal = FallbackError(subject, problem)
        # Plain OpenMP does not promise the same bits, and nor do blocks that have left task order.
        if any(entry["engine"] == "off" for entry in entries) or "OMR316" in subject.errors:
            continue
        first = first or subject
        if _inexact(subject) != _inexact(first):
            raise CheckError(
                subject, f"not the same bits: {_inexact(subject)}, {_inexact(first)} by\n$ {first.command}"
            )
    if refusal and not program.traits.may_fall_back:
        raise refusal
    return refusal is not None


def _runs(program: Program) -> Iterator[dict[str, str]]:
    # The variants take turns at the worker settings, so that the usual ones are tried beside the adverse.
    for turn, variant in enumerate(variants(), program.seed):
        placed = {"OMR_PLACEMENT": "engine", "OMR_VARIANT": variant}
        workers = dict(program.worker_settings)
        if turn % len(variants()):
            workers.pop("OMR_ADVERSE", None)
        yield {"OMR_ENGINE": "processes"} | placed | workers
        yield {"OMR_ENGINE": "threads"} | placed
    # What a user gets who sets nothing.
    yield {}


def _fallback(program: Program, subject: Outcome, settings: dict[str, str], entries: list[Entry]) -> str:
    """Says why an entry did not run on its engine, if one did not."""
    engine, variant = settings["OMR_ENGINE"], settings["OMR_VARIANT"]
    problem = ""
    if not program.parallel_entries <= len(entries) <= program.entries:
        problem = f"{len(entries)} entries in the stats, but {program.parallel_entries} were parallel"
    for entry in entries:
        if entry["engine"] != engine or entry["fallback"] is not None:
            problem = f"{entry['region']} ran on {entry['engine']}, not on {engine}: {entry['fallback']}"
        elif set(entry["variants"]) - {variant}:
            raise CheckError(subject, f"{entry['region']} ran as {entry['variants']}, not as {variant}")
    return problem


def _excuse_clang(program: Program, folder: Path, reference: Outcome, subject: Outcome, entries: list[Entry]) -> None:
    """Raises `ClangFaultError` if clang's own code ran, and is to blame for every wrong line."""
    fell_back = any(entry["engine"] == "off" for entry in entries)
    wrong = _wrong_labels(reference, subject)
    if subject.status < 0 or not wrong:
        return
    if fell_back and all(label.startswith(("both_", "last_", "linear_")) for label in wrong):
        raise ClangFaultError("clang loses a last value")
    # An entry whose `if` is false runs clang's code too, where `simd` lanes or per-thread updates may collide.
    if fell_back or program.parallel_entries < program.entries:
        plain = run(folder, [build_optimised_plain(program, folder), str(program.seed)], program.settings)
        # Without the optimiser the same team must be right, or the program itself is at fault.
        unoptimised = run(folder, ["./reference", str(program.seed)], program.settings)
        if wrong <= _wrong_labels(reference, plain) - _wrong_labels(reference, unoptimised):
            raise ClangFaultError("clang's optimiser gets the same lines wrong")


def _wrong_labels(reference: Outcome, subject: Outcome) -> set[str]:
    return {line.partition(" ")[0] for line in set(_exact(reference)) ^ set(_exact(subject))} - {"status"}


def _difference(reference: Outcome, subject: Outcome) -> str:
    lines = list(difflib.unified_diff(_exact(reference), _exact(subject), "reference", "subject", n=0, lineterm=""))
    if lines:
        return "\n".join(lines[:20])
    for expected, found in zip(_inexact(reference), _inexact(subject), strict=True):
        if not math.isclose(expected, found, rel_tol=ROUNDING_TOLERANCE):
            return f"{found} is not a rounding of {expected}"
    return ""


def _exact(outcome: Outcome) -> list[str]:
    """The status and the lines that must match, with those printed by one entry sorted."""
    lines = [f"status {outcome.status}"]
    for unordered, group in itertools.groupby(outcome.output.splitlines(), lambda line: line.startswith(UNORDERED)):
        masked = [INEXACT if line.startswith(INEXACT) else line for line in group]
        lines += sorted(masked) if unordered else masked
    return lines


def _inexact(outcome: Outcome) -> list[float]:
    return [float.fromhex(line[1:]) for line in outcome.output.splitlines() if line.startswith(INEXACT)]
