"""Turns a seed into a program, its compiler options and its settings."""

from dataclasses import dataclass
from random import Random

from compose import compose
from region import LARGEST_TEAM, Form, Region, Unit

PRELUDE = """#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#else
#define omp_get_thread_num() 0
#define omp_get_num_threads() 1
#endif
typedef unsigned long long u64;
typedef u64 (*transform)(u64);
void show(const char *label, u64 value);
static inline u64 mix(u64 x) { x = (x + 1) * 0x9e3779b97f4a7c15ULL; return x ^ x >> 29; }
static inline u64 bits_of(double x) { u64 b; memcpy(&b, &x, sizeof b); return b ^ b >> 44; }
static inline long opaque(long x) { volatile long hidden = x; return hidden; }
static inline void *disguise(void *p) { void *volatile hidden = p; return hidden; }
static inline int ascending(const void *a, const void *b) {
u64 x = *(const u64 *)a, y = *(const u64 *)b;
return (x > y) - (x < y);
}"""

SHOW = """static u64 shown;
void show(const char *label, u64 value) {
printf("%s %llx\\n", label, value);
shown += value;
}"""


@dataclass(frozen=True)
class Program:
    files: dict[str, str]
    options: list[str]
    settings: dict[str, str]
    # These must not change a single bit, so only `processes` gets them.
    worker_settings: dict[str, str]
    may_fall_back: bool
    # An entry whose `if` clause is false need not reach an engine.
    parallel_entries: int
    entries: int

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if name.endswith(".c")]


def generate(seed: int) -> Program:
    rng = Random(seed)
    may_fall_back = rng.random() < 0.2
    units = [Unit("main.c")] + ([Unit("other.c")] if rng.random() < 0.2 else [])
    header = [PRELUDE]
    for number, unit in enumerate(units):
        # Same-named statics must stay apart when files are linked.
        unit.definitions += ['#include "common.h"', f"static u64 per_file(u64 x) {{ return x + {number + 1}; }}"]

    names = "abc"[: rng.choice([1, 1, 1, 2, 2, 3])]
    hazardous = rng.choice(names) if may_fall_back else None
    parallel_entries = entries = 0
    for name in names:
        form = rng.choices(list(Form), [6, 3, 1])[0]
        simd = form is not Form.BY_THREAD and name != hazardous and rng.random() < 0.15
        region = Region(rng, name, form, simd, rng.choice([1, 2, 3]), rng.choice(units), units, header)
        parallel_entries += compose(region, hazard=name == hazardous, may_fall_back=may_fall_back)
        entries += region.rounds

    status = rng.choice(["0", "0", "shown % 5"])
    main = ["int main(void) {", *(f"region_{name}();" for name in names), f"return {status};", "}"]
    units[0].definitions += [SHOW, "\n".join(main)]
    files = {"common.h": _indent(header)} | {unit.name: _indent(unit.definitions) for unit in units}

    options = [f"-O{rng.randrange(4)}"] + (["-g"] if rng.random() < 0.25 else [])
    # A file without a tag would otherwise ignore the `atomic` in its functions.
    if len(units) > 1:
        options.append("-fopenmp")
    targets = rng.choices(["x86-64", "x86-64,x86-64-v3", "x86-64,x86-64-v4", None], [12, 6, 1, 1])[0]
    if targets:
        options.append(f"-fomr-targets={targets}")

    settings = _some(
        rng,
        OMP_NUM_THREADS=[str(size) for size in range(1, LARGEST_TEAM + 1)],
        OMR_TASKS=[None, None, "1", "2", "3", "7", "16", "61"],
        OMP_SCHEDULE=[None, "static,2", "dynamic,3", "guided"],
    )
    worker_settings = _some(rng, OMR_WORKERS=["1", "2", "3"], OMR_VARIANT=[None, None, "x86-64"])
    return Program(files, options, settings, worker_settings, may_fall_back, parallel_entries, entries)


def _some(rng: Random, **choices: list[str | None]) -> dict[str, str]:
    return {name: value for name, values in choices.items() if (value := rng.choice(values))}


def _indent(pieces: list[str]) -> str:
    """Lays code out by its braces, for whoever has to read a failure."""
    text, depth = "", 0
    for line in filter(None, map(str.strip, "\n".join(pieces).splitlines())):
        margin = 0 if line.startswith("#") else depth - line.startswith("}")
        text += "  " * margin + line + "\n"
        depth += line.count("{") - line.count("}")
    return text
