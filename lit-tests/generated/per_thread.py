"""Features that give each thread a part of a shared array."""

from region import LARGEST_TEAM, Form, Region
from scalars import COMMON, INTEGERS, U64
from storage import CONTIGUOUS, Array, array, result
from team import beside_loop


def thread_number(r: Region) -> str:
    """Asked once before the loop, or in every iteration."""
    if r.form is Form.COMBINED or r.chance(0.3):
        return "omp_get_thread_num()"
    name = r.fresh("me")
    r.before_loop.append(f"int {name} = omp_get_thread_num();")
    return name


def _show_totals(r: Region, rows: Array, width: int) -> None:
    """Prints the sums over all threads, which no schedule changes."""
    r.report += ["digest = 0;", rows.each(f"digest += (u64){rows.at('e')} * mix(e % {width});")]
    r.show(rows.name, "digest")


def slot(r: Region) -> None:
    slots = array(r, U64, LARGEST_TEAM)
    r.body.append(f"{slots.at(thread_number(r))} += v;")
    _show_totals(r, slots, 1)


def row(r: Region) -> None:
    # Narrower types would wrap, at a point that depends on the schedule.
    scalar, width = r.rng.choice([s for s in COMMON if s.bits >= 32]), r.rng.choice([1, 16, 100])
    rows = array(r, scalar, LARGEST_TEAM * width)
    column = r.rng.choice(["0", f"{r.bits()} % {width}"])
    r.body.append(rows.at(f"{thread_number(r)} * {width} + {column}") + r.rng.choice(["++;", " += v & 7;"]))
    _show_totals(r, rows, width)


def streaming_loop(r: Region) -> None:
    """A loop that is simple enough to be vectorised, which is wrong if its iterations count as independent."""
    scalar, length, me = r.rng.choice(INTEGERS[4:]), r.rng.choice([700, 5000]), r.fresh("me")
    x, y = array(r, scalar, length, CONTIGUOUS), result(r, scalar, length, CONTIGUOUS)
    rows = array(r, scalar, LARGEST_TEAM * 16, CONTIGUOUS)
    mine, same = rows.at(f"16 * {me}"), rows.at(f"16 * {me} + (n < 0)")
    if r.chance(0.6):
        statements = f"{y.at('e')} = 3 * {x.at('e')} + 1; {mine}++;"
        _show_totals(r, rows, 16)
    else:
        statements = f"{mine} = {x.at('e')}; {y.at('e')} = 0; {y.at('e')} += {same} * 2;"
    schedule = r.rng.choice(["dynamic, 100", "dynamic, 1000", "guided", "guided, 64", "runtime", "auto", "static"])
    loop = [f"#pragma omp for schedule({schedule}) nowait", y.each(f"{{ {statements} }}")]
    beside_loop(r, [f"int {me} = omp_get_thread_num();", *loop])


def owned_slot(r: Region) -> None:
    """The program works out the thread from the iteration. The result shows any change of order."""
    cell = result(r, U64, LARGEST_TEAM).at(r.owner)
    r.dawdle()
    r.body.append(f"{cell} = mix({cell} + v);")


def identity(r: Region) -> None:
    """The output shows which thread had each iteration, and in which order."""
    cell = result(r, U64, LARGEST_TEAM).at(thread_number(r))
    r.body.append(f"v = {cell} = mix({cell} + v + {r.rng.choice(['0', 'omp_get_num_threads()'])});")
