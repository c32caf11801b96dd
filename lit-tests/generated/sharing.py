"""Features for the data-sharing clauses."""

from region import Region
from scalars import COMMON, INTEGERS, U64, WIDE
from storage import NAMED, array, variable


def _copyable(r: Region) -> list[str]:
    # Clang crashes on a private array of variable length in a `simd` loop.
    return NAMED if r.simd else [*NAMED, "vla"]


def private(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    if r.chance(0.5):
        name = cell = variable(r, scalar.name, "t", "0")
    else:
        buffer = array(r, scalar, 6, _copyable(r))
        name, cell = buffer.name, buffer.at("k % 6")
    r.either_clause(f"private({name})")
    r.body += [f"{cell} = {scalar.of(r.bits())};", f"v += {scalar.digest(cell)};"]


def firstprivate(r: Region) -> None:
    scalar = r.rng.choice(COMMON + WIDE)
    if r.chance(0.5):
        name = cell = changed = variable(r, scalar.name, "first", "2")
    else:
        table = array(r, scalar, 6, _copyable(r))
        name, cell, changed = table.name, table.at("v % 6"), table.at("round")
    r.each_round.append(f"{changed} = {scalar.of('mix(round + 7)')};")
    r.either_clause(f"firstprivate({name})")
    r.body.append(f"v += {scalar.digest(cell)};")


def lastprivate(r: Region) -> None:
    scalar = r.rng.choice(COMMON + WIDE)
    if r.chance(0.7):
        name = variable(r, scalar.name, "last", "0")
        cells = [name]
    else:
        pair = array(r, scalar, 2, NAMED)
        name, cells = pair.name, [pair.at("0"), pair.at("1")]
    r.loop_clauses.append(f"lastprivate({name})")
    for cell in cells:
        r.body.append(f"{cell} = {scalar.of(r.bits())};")
        # Without a last iteration the value is unspecified.
        r.show(name, cell, scalar, when="n > 0")


def first_and_lastprivate(r: Region) -> None:
    name = variable(r, "u64", "both", "0")
    r.each_round.append(f"{name} = mix(round + 2);")
    r.loop_clauses += [f"firstprivate({name})", f"lastprivate({name})"]
    # Only the last iteration may change it, or the split would show.
    r.body.append(f"if (k == n - 1) {name} += v;")
    r.show(name, name, U64, when="n > 0")


def linear(r: Region) -> None:
    # Clang itself gets a negative step wrong in a loop with a narrower, unsigned counter.
    scalar, step = r.rng.choice(INTEGERS[4:]), r.rng.choice([1, 2, 5])
    name = variable(r, scalar.name, "linear", "0")
    r.each_round.append(f"{name} = 50000 + round;")
    r.loop_clauses.append(f"linear({name}: {step})")
    r.body += [f"v += (u64){name};", f"{name} += {step};"]
    r.show(name, name, scalar, when="n > 0")
