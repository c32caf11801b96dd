"""Turns a seed into a program, its compiler options and its settings."""

import re
from dataclasses import dataclass
from random import Random

from compose import compose
from prelude import prelude
from region import LARGEST_TEAM, Form, Region, Traits, Unit

SHOW = """static u64 shown;
void show(const char *label, u64 value) {
printf("%s %llx\\n", label, value);
shown += value;
}"""


@dataclass(frozen=True)
class Program:
    """Its files and outside names carry its seed, so that it can be linked with others. It starts at `main_SEED`."""

    seed: int
    traits: Traits
    files: dict[str, str]
    options: list[str]
    # Builds the variants that this machine cannot run too.
    all_targets: bool
    settings: dict[str, str]
    # These must not change a single bit, so only `processes` gets them.
    worker_settings: dict[str, str]
    # An entry whose `if` clause is false need not reach an engine.
    parallel_entries: int
    entries: int

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if not name.endswith(".h")]


def generate(seed: int) -> Program:
    rng = Random(seed)
    traits = Traits(cxx=rng.random() < 0.12, may_fall_back=rng.random() < 0.35, needs_team=rng.random() < 0.15)
    suffix = "cpp" if traits.cxx else "c"
    units = [Unit(f"{stem}_{seed}.{suffix}") for stem in ["main", "other"][: 1 + (rng.random() < 0.2)]]
    header = [f"#define show show_{seed}", "void show(const char *label, u64 value);"]
    for number, unit in enumerate(units):
        # Same-named statics must stay apart when files are linked.
        per_file = f"static u64 per_file(u64 x) {{ return x + {number + 1}; }}"
        unit.definitions += [f'#include "common_{seed}.h"', per_file]

    names = [f"{letter}{seed}" for letter in "abc"[: 1 if traits.cxx else rng.choice([1, 1, 1, 2, 2, 3])]]
    hazardous = rng.choice(names) if traits.may_fall_back else None
    parallel_entries = entries = 0
    for name in names:
        form = rng.choices(list(Form), [5, 4, 1])[0]
        simd = form is not Form.BY_THREAD and name != hazardous and not traits.cxx and rng.random() < 0.15
        region = Region(rng, name, form, simd, rng.choice([1, 2, 3]), rng.choice(units), units, header, traits)
        parallel_entries += compose(region, hazard=name == hazardous)
        entries += region.rounds

    start = f"""{'extern "C" ' if traits.cxx else ""}int main_{seed}(void) {{"""
    main = [start, *(f"region_{name}();" for name in names), f"return {rng.choice(['0', '0', 'shown % 5'])};", "}"]
    units[0].definitions += [SHOW, "\n".join(main)]
    header.insert(0, prelude(traits, system_headers=traits.cxx or rng.random() < 0.15))
    units += traits.separate_units
    files = {f"common_{seed}.h": _indent(header)} | {unit.name: _indent(unit.definitions) for unit in units}
    # What libstdc++ does to a string cannot be checked against deferred updates.
    if "string" in traits.includes and any(re.search("omp (atomic|critical)", text) for text in files.values()):
        traits.may_fall_back = True

    options = [f"-O{rng.randrange(4)}"] + (["-g"] if rng.random() < 0.25 else [])
    # A file without a tag would otherwise ignore the `atomic` in its functions.
    if len(units) > 1:
        options.append("-fopenmp")
    all_targets = rng.random() < 0.04

    settings = _some(
        rng,
        OMP_NUM_THREADS=[str(size) for size in range(1, LARGEST_TEAM + 1)],
        OMR_TASKS=[None, None, "1", "2", "3", "7", "16", "61"],
        OMP_SCHEDULE=[None, "static,2", "dynamic,3", "guided"],
    )
    worker_settings = _some(rng, OMR_WORKERS=["1", "2", "2", "3"])
    # A batch for each task is slow, so it needs few tasks.
    if settings.get("OMR_TASKS") in ("2", "3", "7", "16") and rng.random() < 0.7:
        worker_settings["OMR_ADVERSE"] = "1"
    return Program(seed, traits, files, options, all_targets, settings, worker_settings, parallel_entries, entries)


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
