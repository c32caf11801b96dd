"""Builds each rival's program, unless the last build of it is still right."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench import OUT, Bench
from catalogue import Workload
from places import CHECKOUT, HERE

WORKLOADS, PEERS = CHECKOUT / "benches/workloads", CHECKOUT / "benches/peers"
BUILT = OUT / "built"
CLANG, GCC = "clang-19", "gcc"
NATIVE = "-march=native"
TRIPLE = "x86_64-pc-linux-gnu"
PRODUCT_FILES = ("omr-cc", "libomr-19.so", "libomr_host.a")


def in_memory(source: str) -> str:
    return re.sub(r"#pragma omp mapreduce data.*|:nodes", "", source)


def untagged(source: str) -> str:
    return re.sub(r" (input|output)\(.*?\)", "", in_memory(source)).replace("omp mapreduce", "omp parallel")


def tagged(workload: Workload) -> str:
    source = (WORKLOADS / workload.source).read_text()
    return source if workload.datasets else in_memory(source)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _stamp(files: Iterable[Path]) -> str:
    return _digest(sorted((file, file.stat().st_mtime_ns) for file in files))


def prepare(name: str, source: str, compiler: Sequence[str]) -> tuple[list[str], Path]:
    """The command that builds a source, and the program that it will make."""
    program = BUILT / f"{Path(name).stem}-{_digest(source, compiler)}" / Path(name).stem
    file = program.with_suffix(".c")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source)
    return [*compiler, f"-I{WORKLOADS}", f"-I{PEERS / 'mpi'}", str(file), "-o", str(program), "-lm"], program


def _compile(name: str, source: str, compiler: Sequence[str], inputs: Iterable[Path] = ()) -> Path:
    command, program = prepare(name, source, compiler)
    stamp, wanted = program.with_name("stamp"), _stamp([*WORKLOADS.glob("*.h"), *PEERS.glob("*/*.h"), *inputs])
    if not stamp.exists() or stamp.read_text() != wanted:
        HERE.run(command, {})
        stamp.write_text(wanted)
    return program


def omr_cc(bench: Bench, workload: Workload) -> list[str]:
    return [str(bench.binaries / "omr-cc"), *workload.flags(bench)]


def openmr(bench: Bench, workload: Workload) -> Path:
    product = [bench.binaries / file for file in PRODUCT_FILES]
    return _compile(workload.source, tagged(workload), omr_cc(bench, workload), product)


def openmp(bench: Bench, workload: Workload, *compiler: str) -> Path:
    return _compile(workload.source, untagged(tagged(workload)), [*compiler, "-fopenmp", *workload.flags(bench)])


def _peer(kind: str, bench: Bench, workload: Workload, *compiler: str) -> Path:
    source = (PEERS / kind / workload.source).read_text()
    return _compile(workload.source, source, [*compiler, NATIVE, *workload.flags(bench)])


def mpi(bench: Bench, workload: Workload, compiler: str) -> Path:
    return _peer("mpi", bench, workload, "env", f"OMPI_CC={compiler}", "mpicc", "-fopenmp-simd")


def target(bench: Bench, workload: Workload) -> Path:
    offload = ["-fopenmp", f"-fopenmp-targets={TRIPLE}", f"-Xopenmp-target={TRIPLE}", NATIVE]
    return _peer("target", bench, workload, CLANG, *offload, "-Wl,-rpath,/usr/lib/llvm-19/lib")


def file_reader() -> Path:
    return _compile("read_files.c", (PEERS / "read_files.c").read_text(), [CLANG, "-O3", NATIVE, "-fopenmp"])


def spark_jobs() -> Path:
    sources = list(PEERS.glob("spark/*.java"))
    jar, classes = BUILT / f"jobs-{_stamp(sources)}.jar", BUILT / "classes"
    if not jar.exists():
        shutil.rmtree(classes, ignore_errors=True)
        libraries = str(CHECKOUT / "target/spark/home/jars/*")
        HERE.run(["javac", "-proc:none", "-cp", libraries, "-d", str(classes), *map(str, sources)], {})
        HERE.run(["jar", "--create", f"--file={jar}", "-C", str(classes), "."], {})
    return jar
