"""Loop nests in OpenMP's canonical form, and their schedules."""

from dataclasses import dataclass
from math import prod

from region import LARGEST_TEAM, Form, Region, Split
from scalars import INTEGERS


@dataclass(frozen=True)
class Axis:
    header: str
    position: str
    trips: list[int]


@dataclass(frozen=True)
class Nest:
    headers: list[str]
    iteration: str
    trips: list[int]


def nest(r: Region) -> Nest:
    """Chooses the loops, and with them `n` and the region's capacity."""
    if r.form is Form.BY_THREAD:
        axes = [_by_thread(r, _trips(r, 1))]
    else:
        depth = r.rng.choice([1, 1, 1, 1, 2, 2, 3])
        axes = [(_pointer if r.chance(0.08) else _counter)(r, _trips(r, depth)) for _ in range(depth)]
        if depth > 1:
            r.loop_clauses.append(f"collapse({depth})")
        _SCHEDULES[r.split](r)
    iteration = axes[0].position
    for axis in axes[1:]:
        iteration = f"({iteration}) * {_per_round(r, 'long', [str(t) for t in axis.trips])} + {axis.position}"
    trips = [prod(axis.trips[entry] for axis in axes) for entry in range(r.rounds)]
    r.capacity = max(1, *trips)
    r.each_round.append(f"long n = {_per_round(r, 'long', [str(t) for t in trips])};")
    return Nest([axis.header for axis in axes], iteration, trips)


def _trips(r: Region, depth: int) -> list[int]:
    def one() -> int:
        if r.chance(0.25 / depth):
            return r.rng.choice([0, 0, 1, 2, 3])
        return r.rng.randint(2, r.rng.choice({1: [20, 300, 3000, 12000], 2: [9, 90], 3: [5, 20]}[depth]))

    return [one()] * r.rounds if r.chance(0.6) else [one() for _ in range(r.rounds)]


def _per_round(r: Region, type_name: str, values: list[str]) -> str:
    """A constant where possible half of the time, else a variable that the compiler cannot see through."""
    if len(set(values)) == 1 and r.chance(0.5):
        return values[0]
    name = r.fresh("b")
    r.each_round.append(f"{type_name} {name} = ({type_name}[]){{{', '.join(values)}}}[opaque(round)];")
    return name


def _counter(r: Region, trips: list[int]) -> Axis:
    scalar = r.rng.choice(INTEGERS + INTEGERS[4:] * 2)
    step, sign = r.rng.choice([1, 1, 1, 2, 3, 7]), r.rng.choice([1, 1, -1])
    # The margin keeps every bound, and the counter's final value, inside the type.
    low, high = scalar.lowest + step + 1, scalar.highest - step - 1
    trips = [min(trip, min(high - low, scalar.highest - 2 * step) // step) for trip in trips]
    span = max(trips) * step
    least = r.rng.choice([0, 0, 5, -span // 2, low, high - span])
    least = max(low, min(least, high - span))
    first = least if sign > 0 else least + span

    relation = r.rng.choice(["<", "<", "<="] + ["!="] * (step == 1))
    short_by = r.rng.randrange(step) + (relation == "<=")
    ends = [scalar.literal(first + sign * (trip * step - short_by)) for trip in trips]
    start = _per_round(r, scalar.name, [scalar.literal(first)] * r.rounds)
    end = _per_round(r, scalar.name, ends)

    i = r.fresh("i")
    lesser, greater = (i, end) if sign > 0 else (end, i)
    test = r.rng.choice([f"{lesser} {relation} {greater}", f"{greater} {relation.replace('<', '>')} {lesser}"])
    op = "+" if sign > 0 else "-"
    stride = str(step) if relation == "!=" else _per_round(r, "int", [str(step)] * r.rounds)
    advance = r.rng.choice([f"{i} {op}= {stride}", f"{i} = {i} {op} {stride}"] + [f"{i}{op}{op}"] * 3 * (step == 1))

    declared = f"{scalar.name} {i}"
    if r.chance(0.25):
        r.setup.append(f"{declared};")
        declared = i
    distance = f"{i} - {start}" if sign > 0 else f"{start} - {i}"
    return Axis(f"for ({declared} = {start}; {test}; {advance})", f"(long)({distance}) / {step}", trips)


def _pointer(r: Region, trips: list[int]) -> Axis:
    base, p, step = r.fresh("span"), r.fresh("p"), r.rng.choice([1, 2])
    r.setup.append(f"static short {base}[{max(trips) * step + 1}];")
    end = _per_round(r, "long", [str(trip * step) for trip in trips])
    return Axis(f"for (short *{p} = {base}; {p} < {base} + {end}; {p} += {step})", f"({p} - {base}) / {step}", trips)


def _by_thread(r: Region, trips: list[int]) -> Axis:
    r.before_loop.append("int me = omp_get_thread_num(), team = omp_get_num_threads();")
    cyclic = "for (long i = me; i < n; i += team)"
    blocked = "for (long i = n * me / team; i < n * (me + 1) / team; i++)"
    return Axis(r.rng.choice([cyclic, blocked]), "i", trips)


def _any_schedule(r: Region) -> None:
    kind = r.rng.choice(["", "", "static", "static", "dynamic", "guided", "auto", "runtime"])
    if kind in ("static", "dynamic", "guided"):
        modifiers = ["", "", "", "monotonic: "] + ["nonmonotonic: "] * (kind != "static")
        # libomp repeats iterations under `simd: static` with a chunk size, so only a mapper may run that on a team.
        if r.simd and not (kind == "static" and (r.traits.needs_team or r.traits.may_fall_back)):
            modifiers.append("simd: ")
        kind = r.rng.choice(modifiers) + kind
        if r.chance(0.6):
            kind += ", " + _per_round(r, "int", [str(r.rng.choice([1, 2, 7, 64, 100000]))] * r.rounds)
    if kind:
        r.loop_clauses.append(f"schedule({kind})")


def _chunk(r: Region) -> str:
    chunk = _per_round(r, "int", [str(r.rng.choice([2, 7, 97, 1000]))] * r.rounds)
    r.starts_run = f"k % {chunk} == 0"
    return chunk


def _known_chunks(r: Region) -> None:
    kind, chunk = r.rng.choice(["static", "dynamic"]), _chunk(r)
    if r.chance(0.5):
        r.each_round.append(f"omp_set_schedule(omp_sched_{kind}, {chunk});")
        r.loop_clauses.append("schedule(runtime)")
    else:
        r.loop_clauses.append(f"schedule({kind}, {chunk})")


def _known_owners(r: Region) -> None:
    team = _per_round(r, "int", [str(r.rng.randint(2, LARGEST_TEAM))] * r.rounds)
    r.team_clauses.append(f"num_threads({team})")
    if r.chance(0.3):
        chunk = _chunk(r)
        r.loop_clauses.append(f"schedule(static, {chunk})")
        r.owner = f"k / {chunk} % {team}"
    else:
        r.loop_clauses.append("schedule(static)")
        r.owner = f"block_of(k, n, {team})"
        r.starts_run = f"k == 0 || {r.owner} != block_of(k - 1, n, {team})"


def _repeatable(r: Region) -> None:
    r.loop_clauses.append(r.rng.choice(["schedule(static)", "schedule(static, 1)", "schedule(static, 13)"]))


_SCHEDULES = {
    Split.UNKNOWN: _any_schedule,
    Split.CHUNKS: _known_chunks,
    Split.OWNERS: _known_owners,
    Split.REPEATABLE: _repeatable,
}
