"""The workloads and their sizes. On two cores a measured part takes from half a second to a second."""

from dataclasses import dataclass, replace

import references
from bench import OUT, Bench


@dataclass(frozen=True)
class Workload:
    source: str  # in benches/workloads, or a whole path
    full_size: int
    quick_size: int
    repeat: int = 1  # of the measured entry, where it is too short to time alone
    warm_ups: int = 1
    macros: tuple[str, ...] = ()
    rounds_off: bool = False  # whether it has floating-point operations that could be fused
    many_entries: bool = False  # so many that writing statistics would show in the time
    contract: str = "off"
    stays: bool = False  # whether its data may stay on the workers; otherwise each entry is timed with its results
    datasets: bool = False  # otherwise a source's datasets become static arrays

    def size(self, bench: Bench) -> int:
        return bench.size(self.full_size, self.quick_size)

    def repeats(self, bench: Bench) -> int:
        return bench.size(self.repeat, min(self.repeat, 2))

    def flags(self, bench: Bench) -> list[str]:
        macros = [
            f"SIZE={self.size(bench)}",
            f"REPEAT={self.repeats(bench)}",
            f"WARM_UPS={self.warm_ups}",
            *self.macros,
        ]
        return ["-O3", f"-ffp-contract={self.contract}", *(f"-D{macro}" for macro in macros)]

    def defining(self, *macros: str) -> "Workload":
        return replace(self, macros=(*self.macros, *macros))

    def waiting_for_nodes(self) -> "Workload":
        return replace(self.defining("PAUSE=1"), warm_ups=2)

    def in_store(self) -> "Workload":
        return replace(self, datasets=True, repeat=1)

    def expected(self, bench: Bench) -> int | None:
        """The checksum, where it can be had without the workload's code. Some take seconds, so they are kept."""
        size = self.size(bench)
        if self.source == "empty_mapper.c":
            return self.repeats(bench) * references.empty_mapper(size) % references.WORD
        if self.source == "stored_product.c":
            return references.strided_product(size, int(dict(macro.split("=") for macro in self.macros)["STRIDE"]))
        if self.source not in references.CHECKSUMS:
            return None
        kept = OUT / "checksums" / f"{self.source}-{size}"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(str(references.CHECKSUMS[self.source](size)))
        return int(kept.read_text())


WORKLOADS = {
    "alignment": Workload("alignment.c", 100, 24),
    "smith-waterman": Workload("smith_waterman.c", 3000, 100),
    "pi": Workload("pi.c", 32_000, 1000, rounds_off=True),
    "aes": Workload("aes.c", 1 << 22, 1 << 16),
    "vector-add": Workload("vector_add.c", 1 << 24, 1 << 18, repeat=30),
    "inner-product": Workload("inner_product.c", 1 << 24, 1 << 18, repeat=60),
    "matrix-vector": Workload("matrix_vector.c", 4096, 512, repeat=60, rounds_off=True),
    "matrix-matrix": Workload("matrix_matrix.c", 2048, 256, rounds_off=True),
    "matmul": Workload("matmul.c", 2048, 512, rounds_off=True),
    "empty-mapper": Workload("empty_mapper.c", 1 << 25, 1 << 20, repeat=1500, many_entries=True),
    "nbody": Workload("nbody.c", 15_000, 2000, rounds_off=True),
    "lookups": Workload("lookups.c", 100_000_000, 1_000_000),
    "stencil": Workload("stencil.c", 6000, 40, rounds_off=True, many_entries=True),
}
# A JVM needs several jobs to become warm.
FIVE_SECONDS = {
    "pi": replace(WORKLOADS["pi"], full_size=265_000, warm_ups=10),
    "matmul": replace(WORKLOADS["matmul"], full_size=4096),
    "nbody": replace(WORKLOADS["nbody"], full_size=44_000),
    "alignment": replace(WORKLOADS["alignment"], full_size=290, warm_ups=10),
}
SCATTER = Workload("scatter.c", 1 << 23, 1 << 20)
OVERWRITE = Workload("overwrite.c", 1 << 23, 1 << 20)


def with_contracts(workloads: dict[str, Workload]) -> dict[str, Workload]:
    """Adds NAME-fast after each workload for which -ffp-contract matters."""
    both = {}
    for name, workload in workloads.items():
        both[name] = workload
        if workload.rounds_off:
            both[f"{name}-fast"] = replace(workload, contract="fast")
    return both


def empty_entry(times: int) -> Workload:
    return Workload("empty_entry.c", times, min(times // 10, 200), many_entries=True)


def empty_mapper(mebibytes: int, entries: int = 1) -> Workload:
    return Workload("empty_mapper.c", mebibytes << 17, 1 << 21, repeat=entries, stays=entries > 1)
