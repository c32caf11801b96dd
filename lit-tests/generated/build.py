"""Builds programs with OpenMR and as plain OpenMP.

A link costs more than a program's compile and runs together, so several programs share an executable.
Its argument is the seed of the one to run.
"""

from functools import cache
from pathlib import Path

from command import CheckError, ClangFaultError, run
from program import Program

BUILD_LIMIT_SECONDS = 120
PLAIN_OPENMP = ["-w", "-fopenmp", "-fno-crash-diagnostics", "-Dmapreduce=parallel", "-Dinput(...)=", "-Doutput(...)="]
# Clang's own code for a reduction of a wide type calls libatomic.
LINK = ["-fuse-ld=lld", "-Wl,--threads=1", "-lm", "-latomic"]
CPU_FLAGS = {
    "x86-64": set(),
    "x86-64-v3": {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@cache
def variants() -> list[str]:
    """The CPU variants that this machine can run."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name, needed in CPU_FLAGS.items() if needed <= flags]


def compile_program(program: Program, binaries: Path, folder: Path) -> None:
    for name, text in program.files.items():
        (folder / name).write_text(text)
    # Clang's optimiser gets some valid programs wrong, so the reference does without it.
    for source in program.sources:
        _build(folder, [_clang(program), *PLAIN_OPENMP, "-O0", "-c", source, "-o", f"{source}.plain.o"], plain=True)
    targets = [] if program.all_targets else [f"-fomr-targets={','.join(variants())}"]
    _build(folder, [_wrapper(program, binaries), *program.options, *targets, "-c", *program.sources])


def link(programs: list[Program], binaries: Path, folder: Path) -> None:
    """Makes `reference` and `subject` from compiled programs of one language."""
    start = _write_start(programs, folder)
    sources = [source for program in programs for source in program.sources]
    plain = [f"{source}.plain.o" for source in sources]
    _build(folder, [_clang(programs[0]), "-fopenmp", start, *plain, *LINK, "-o", "reference"])
    objects = [f"{Path(source).stem}.o" for source in sources]
    _build(folder, [_wrapper(programs[0], binaries), start, *objects, *LINK, "-o", "subject"])


def build_optimised_plain(program: Program, folder: Path) -> str:
    """Makes what clang alone makes of the program with its own options, and returns its path."""
    sources = [_write_start([program], folder), *program.sources]
    _build(folder, [_clang(program), *PLAIN_OPENMP, *program.options, *sources, *LINK, "-o", "plain"], plain=True)
    return "./plain"


def _write_start(programs: list[Program], folder: Path) -> str:
    cxx = programs[0].traits.cxx
    name, linkage = ("start.cpp", 'extern "C" ') if cxx else ("start.c", "")
    lines = [
        f"{linkage}long atol(const char *);",
        *(f"{linkage}int main_{program.seed}(void);" for program in programs),
        "int main(int count, char **arguments) {",
        "  long seed = count == 2 ? atol(arguments[1]) : -1;",
        *(f"  if (seed == {program.seed}) return main_{program.seed}();" for program in programs),
        "  __builtin_trap();",
        "}\n",
    ]
    (folder / name).write_text("\n".join(lines))
    return name


def _clang(program: Program) -> str:
    return "clang++-19" if program.traits.cxx else "clang-19"


def _wrapper(program: Program, binaries: Path) -> str:
    return str(binaries / ("omr-c++" if program.traits.cxx else "omr-cc"))


def _build(folder: Path, command: list[str], *, plain: bool = False) -> None:
    outcome = run(folder, command, {}, BUILD_LIMIT_SECONDS)
    if outcome.status == 0:
        return
    if plain and "Stack dump" in outcome.errors:
        raise ClangFaultError("clang crashes")
    raise CheckError(outcome, f"the build ended with status {outcome.status}")
