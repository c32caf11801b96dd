"""Tries programs that share an executable, and tries again alone each one that fails."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from build import compile_program, link
from check import FallbackError, check
from command import CheckError, ClangFaultError
from program import Program

LARGEST_BATCH = 12


class Verdict(Enum):
    PASSED = "passed"
    FELL_BACK = "fell back"
    REFUSED = "refused"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    seed: int
    verdict: Verdict
    detail: str = ""


def batches(programs: Iterable[Program]) -> Iterator[list[Program]]:
    waiting: dict[bool, list[Program]] = {}
    for program in programs:
        # Its allocator would be that of the others too.
        if program.traits.replaces_new:
            yield [program]
            continue
        waiting.setdefault(program.traits.cxx, []).append(program)
        if len(waiting[program.traits.cxx]) == LARGEST_BATCH:
            yield waiting.pop(program.traits.cxx)
    yield from waiting.values()


def try_batch(binaries: Path, keep: Path | None, programs: list[Program]) -> list[Result]:
    """Leaves a folder for each failure, in `keep` or among the temporary files."""
    name = f"omr-seed-{programs[0].seed}-" if len(programs) == 1 else "omr-batch-"
    folder = Path(tempfile.mkdtemp(prefix=name, dir=keep))
    results, errors = _try_together(programs, binaries, folder)
    needs_folder = False
    for program in programs:
        if not (error := errors.get(program.seed)):
            continue
        if len(programs) > 1:
            [alone] = try_batch(binaries, keep, [program])
            # The others' functions may cost a region its proof, but never its result.
            if alone.verdict is Verdict.FAILED or isinstance(error, FallbackError):
                results.append(alone)
                continue
        if isinstance(error, FallbackError):
            results.append(Result(program.seed, Verdict.REFUSED, str(error)))
            continue
        needs_folder = True
        company = "" if len(programs) == 1 else "it failed in a shared executable, and then not alone; "
        results.append(Result(program.seed, Verdict.FAILED, f"{company}files in {folder}\n{error}"))
    if not needs_folder:
        shutil.rmtree(folder)
    return results


def _try_together(programs: list[Program], binaries: Path, folder: Path) -> tuple[list[Result], dict[int, CheckError]]:
    results: list[Result] = []
    errors: dict[int, CheckError] = {}
    compiled = []
    for program in programs:
        try:
            compile_program(program, binaries, folder)
            compiled.append(program)
        except ClangFaultError as fault:
            results.append(Result(program.seed, Verdict.SKIPPED, str(fault)))
        except CheckError as error:
            errors[program.seed] = error
    try:
        if compiled:
            link(compiled, binaries, folder)
    except CheckError as error:
        return results, errors | {program.seed: error for program in compiled}
    for program in compiled:
        try:
            results.append(Result(program.seed, Verdict.FELL_BACK if check(program, folder) else Verdict.PASSED))
        except ClangFaultError as fault:
            results.append(Result(program.seed, Verdict.SKIPPED, str(fault)))
        except CheckError as error:
            errors[program.seed] = error
    return results, errors
