"""Features in which a thread carries a value from one iteration to the next."""

from region import Form, Region
from scalars import U64
from storage import NAMED, array, result, variable


def _private_cells(r: Region, *, zeroed: bool) -> tuple[str, str]:
    """Two u64 of the thread's own, as scalars, in an array or on the heap."""
    kind = r.rng.choice(["scalar clause", "array clause"] + ["scalar", "array", "heap"] * (r.form is not Form.COMBINED))
    clause = "firstprivate" if zeroed or r.chance(0.3) else "private"
    if kind == "scalar clause":
        first, second = (variable(r, "u64", "carried", "0") for _ in range(2))
        r.either_clause(f"{clause}({first}, {second})")
        return first, second
    if kind == "array clause":
        cells = array(r, U64, 2, [*NAMED, "vla"], "0")
        r.either_clause(f"{clause}({cells.name})")
        return cells.at("0"), cells.at("1")
    name = r.fresh("carried")
    if kind == "scalar":
        start = " = 0" if zeroed else ""
        r.before_loop.append(f"u64 {name}_0{start}, {name}_1{start};")
        return f"{name}_0", f"{name}_1"
    if kind == "array":
        r.before_loop.append(f"u64 {name}[2]{' = {0}' if zeroed else ''};")
    else:
        r.before_loop.append(f"u64 *{name} = (u64 *){'calloc(2, 8)' if zeroed else 'malloc(16)'};")
        r.after_loop.append(f"free({name});")
    return f"{name}[n < 0]", f"{name}[1]"


def cache(r: Region) -> None:
    """What is carried only saves work, so any schedule will do."""
    key, value = _private_cells(r, zeroed=True)
    wanted = f"(u64)(1 + k / {r.rng.choice([3, 100])})"
    r.body += [f"if ({key} != {wanted}) {key} = {wanted}, {value} = mix({key});", f"v += {value};"]


def scratch(r: Region) -> None:
    """Every iteration uses the same private memory, and carries nothing."""
    first, second = _private_cells(r, zeroed=False)
    r.body += [f"{first} = v, {second} = k;", f"v += {first} * {second};"]


def along_run(r: Region) -> None:
    base, state = _private_cells(r, zeroed=False)
    r.body += [f"if ({r.starts_run}) {base} = v, {state} = 0;", f"v += {base};"]
    if r.chance(0.5):
        r.body.append(f"v ^= {state} = mix({state} + v);")


def along_thread(r: Region) -> None:
    state, count = _private_cells(r, zeroed=True)
    r.body += [f"{state} = mix({state} + v);", f"v += {state} + {count}++;"]


def recurrence(r: Region) -> None:
    """Within a run, an iteration reads what the one before it wrote to shared memory."""
    cells = result(r, U64, r.capacity)
    r.dawdle()
    r.body.append(f"{cells.at('k')} = {r.starts_run} ? v : mix({cells.at('k - 1')} + v);")
