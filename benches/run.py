"""Times each workload under native OpenMP and under OpenMR, interleaved, and prints the ratios of speed."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import references

HERE = Path(__file__).resolve().parent
RELEASE = HERE.parent / "target" / "release"
OUT = HERE.parent / "target" / "bench"
FLAGS = ["-O3", "-ffp-contract=off", f"-I{HERE / 'workloads'}"]
ENGINES = ["threads", "processes"]
NATIVE = "native"
STORE = OUT / "store"  # unless OMR_STORE names another


class Workload(NamedTuple):
    source: str
    size: int = 0
    flags: tuple[str, ...] = ()


WORKLOADS = {
    "pi": Workload("pi.c"),
    "alignment": Workload("alignment.c"),
    "matmul-4608": Workload("matmul.c", 4608),
    "matmul-3072": Workload("matmul.c", 3072),
    "matmul-3072-cold": Workload("matmul.c", 3072, ("-DCOLD",)),
    "vector-add": Workload("vector_add.c", 1 << 25),
    "inner-product": Workload("inner_product.c", 1 << 25),
    "matrix-vector": Workload("matrix_vector.c", 6144),
    "matrix-matrix": Workload("matrix_matrix.c", 2304),
    "aes": Workload("aes.c", 1 << 23),
}


def untagged(source: str) -> str:
    """Plain OpenMP, in which datasets are static arrays."""
    return re.sub(r"#pragma omp mapreduce data.*|:nodes", "", source).replace("omp mapreduce", "omp parallel")


def build(name: str) -> tuple[Path, Path]:
    """The native program, and the portable one with mappers."""
    file, size, own_flags = WORKLOADS[name]
    source, flags = HERE / "workloads" / file, [*FLAGS, *own_flags, *([f"-DSIZE={size}"] if size else [])]
    plain = OUT / source.name
    plain.write_text(untagged(source.read_text()))
    native, portable = OUT / f"{name}.native", OUT / f"{name}.omr"
    subprocess.run(["clang-19", *flags, "-march=native", "-fopenmp", plain, "-o", native], check=True)
    subprocess.run([RELEASE / "omr-cc", *flags, source, "-o", portable], check=True)
    return native, portable


def measure(program: Path, rival: str) -> tuple[float, str]:
    """Seconds and checksum. An entry that did not run on the engine is an error."""
    stats = OUT / "stats.jsonl"
    stats.write_text("")
    settings = {} if rival == NATIVE else {"OMR_ENGINE": rival, "OMR_STRICT": "1", "OMR_STATS": str(stats)}
    env = {"OMR_STORE": str(STORE), **os.environ, **settings}
    output = subprocess.run([program], env=env, check=True, stdout=subprocess.PIPE, text=True)
    shutil.rmtree(STORE, ignore_errors=True)
    if rival != NATIVE and {json.loads(line)["engine"] for line in stats.read_text().splitlines()} != {rival}:
        sys.exit(f"{program.name} did not run on {rival}")
    seconds, checksum = output.stdout.split()
    return float(seconds), checksum


def compare(name: str, rounds: int) -> str:
    native, portable = build(name)
    times: dict[str, list[float]] = {rival: [] for rival in [NATIVE, *ENGINES]}
    source, size, _ = WORKLOADS[name]
    checksums = {f"{references.CHECKSUMS[source](size):x}"} if source in references.CHECKSUMS else set()
    for _ in range(rounds):
        for rival, seen in times.items():
            seconds, checksum = measure(native if rival == NATIVE else portable, rival)
            seen.append(seconds)
            checksums.add(checksum)
    if len(checksums) != 1:
        sys.exit(f"{name}: the results differ: {sorted(checksums)}")
    cells = [name, f"{statistics.median(times[NATIVE]):.2f} s"]
    for engine in ENGINES:
        ratios = [peer / own for peer, own in zip(times[NATIVE], times[engine], strict=True)]
        cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("workloads", nargs="*", help="all by default")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload is named {min(unknown)}; choose among {', '.join(WORKLOADS)}")
    OUT.mkdir(parents=True, exist_ok=True)
    print("| Workload | Native OpenMP | `threads` | `processes` |\n|---|---|---|---|")
    for name in options.workloads or WORKLOADS:
        print(compare(name, options.rounds), flush=True)


if __name__ == "__main__":
    main()
