"""A region under construction, which features add to.

Generated code may rely on these names:
  round  counts the entries of the region
  n      this entry's trip count, at most `Region.capacity`
  k      in the body, the iteration's number from 0
  v      in the body, a u64 that depends on everything the iteration has read

It must be valid as C and as C++, unless its feature is picked for one of them alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from random import Random

from scalars import U64, Scalar

# Prefixes of output lines that are not compared literally.
UNORDERED = "@"
INEXACT = "~"
LARGEST_TEAM = 5


class Form(Enum):
    COMBINED = "mapreduce for"
    WHOLE = "mapreduce around omp for"
    BY_THREAD = "mapreduce split by thread number"


class Split(Enum):
    """What the program knows of the way in which its loop is shared out."""

    UNKNOWN = "nothing"
    CHUNKS = "which iterations form a chunk"
    OWNERS = "which thread has each iteration"
    REPEATABLE = "that it is the same each time"


@dataclass
class Unit:
    """A source file."""

    name: str
    definitions: list[str] = field(default_factory=list)


@dataclass
class Traits:
    """What holds for all regions of a program."""

    cxx: bool
    may_fall_back: bool
    # The output may depend on the size of the team, so the reference cannot run on one thread.
    needs_team: bool
    replaces_new: bool = False
    includes: set[str] = field(default_factory=set)
    # Files to which no other feature adds.
    separate_units: list[Unit] = field(default_factory=list)


@dataclass
class Region:
    rng: Random
    name: str
    form: Form
    simd: bool
    rounds: int
    home: Unit
    units: list[Unit]
    header: list[str]
    traits: Traits
    split: Split = Split.UNKNOWN
    # Under CHUNKS and OWNERS: a condition that holds where a thread begins a run of iterations.
    starts_run: str = ""
    # Under OWNERS: the number of the iteration's thread, worked out without asking OpenMP.
    owner: str = ""
    capacity: int = 1
    # A later work-sharing construct would make the loop's barrier one between loops.
    nowait: bool = False
    barrier: bool = False
    names: int = 0

    # Host code, in the order in which it runs around the region.
    setup: list[str] = field(default_factory=list)
    each_round: list[str] = field(default_factory=list)
    report: list[str] = field(default_factory=list)
    cleanup: list[str] = field(default_factory=list)

    held_locks: list[str] = field(default_factory=list)
    team_clauses: list[str] = field(default_factory=list)
    loop_clauses: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    before_loop: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    after_loop: list[str] = field(default_factory=list)

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"{stem}_{self.name}_{self.names}"

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def bits(self) -> str:
        """Some of the iteration's bits."""
        return f"(v >> {self.rng.randrange(24)})"

    def sometimes(self) -> str:
        """A condition that holds in some iterations."""
        return f"{self.bits()} % {self.rng.choice([2, 3, 17, 200])} == 0"

    def dawdle(self) -> None:
        """Slows a few iterations, so that the first worker to start does not take all tasks."""
        self.body.append("if (k % (n / 4 + 1) == 0) usleep(1500);")

    def either_clause(self, clause: str) -> None:
        """Adds a clause that means the same on the team as on the loop."""
        on_team = self.form is Form.BY_THREAD or (not self.simd and self.chance(0.4))
        (self.team_clauses if on_team else self.loop_clauses).append(clause)

    def function(self, signature: str, body: str) -> None:
        """Defines a function in any of the program's files."""
        unit = self.rng.choice(self.units)
        if unit is self.home and self.chance(0.6):
            linkage = self.rng.choice(["static", "static inline", "static __attribute__((noinline))"])
            signature = f"{linkage} {signature}"
        else:
            self.header.append(f"{signature};")
        unit.definitions.append(f"{signature} {{\n{body}\n}}")

    def show(self, label: str, value: str, scalar: Scalar = U64, when: str = "") -> None:
        guard = f"if ({when}) " if when else ""
        self.report.append(f'{guard}show("{label}", {scalar.digest(value)});')


Feature = Callable[[Region], None]
