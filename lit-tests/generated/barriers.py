"""Features in which data crosses a barrier, which may keep a region on the host."""

from handles import disguised
from region import Region
from scalars import U64
from storage import CONTIGUOUS, array, result, variable
from updates import critical


def _after_barrier(r: Region, statement: str) -> None:
    r.barrier = True
    r.dawdle()
    r.after_loop += ["#pragma omp for", f"for (long e = 0; e < n; e++) {statement}"]


def _callback(r: Region, body: str, *, host_only: bool) -> str:
    """An expression that calls, through a pointer, a function of `u64 *cells, long at, u64 x`."""
    name, pointer = r.fresh("step"), r.fresh("callback")
    if host_only:
        body = f'if (opaque(0)) printf("%d\\n", getppid());\n{body}'
    r.function(f"void {name}(u64 *cells, long at, u64 x)", body)
    exact = "u64 *, long, u64"
    # The types as which the pointer is kept and called. C alone has calls without a prototype.
    kinds = [(exact, exact), ("void", exact), ("void *, long, u64",) * 2] + [("", "")] * 3 * (not r.traits.cxx)
    kept, called = r.rng.choice(kinds)
    r.header.append(f"typedef void (*{pointer}_type)({kept});")
    value = f"({pointer}_type){name}"
    if r.chance(0.5):
        value = variable(r, f"{pointer}_type", "callback", value)
    else:
        r.before_loop.append(f"{pointer}_type {pointer} = opaque(1) ? {value} : 0;")
        value = pointer
    return f"((void (*)({called})){value})"


def through_callbacks(r: Region) -> None:
    """The callbacks get their arrays as arguments, or name globals."""
    named, host_only = r.chance(0.6), r.chance(0.4)
    places = ["global"] if named else CONTIGUOUS
    first, second = array(r, U64, r.capacity, places), result(r, U64, r.capacity, places)
    write, read = f"{first.at('k')} = v;", f"{second.at('e')} = {first.at('n - 1 - e')};"
    cells, argument = (first.name, "(u64 *)0") if named else ("cells", f"&{first.at('0')}")
    hidden = r.rng.choice(["write", "read", "both", "both"])
    if hidden != "read":
        write = f"{_callback(r, f'{cells}[at] = x;', host_only=host_only)}({argument}, k, v);"
    if hidden != "write":
        target = second.at("x") if named else "*(u64 *)x"
        where = "e" if named else f"&{second.at('e')}"
        callback = _callback(r, f"{target} = {cells}[at];", host_only=host_only)
        read = f"{callback}({argument}, n - 1 - e, (u64){where});"
    r.body.append(write)
    _after_barrier(r, read)


def through_handles(r: Region) -> None:
    first, second = array(r, U64, r.capacity, CONTIGUOUS), result(r, U64, r.capacity)
    plain = f"(&{first.at('0')})"
    views = [disguised(r, plain), disguised(r, plain) if r.chance(0.3) else plain]
    r.rng.shuffle(views)
    r.body.append(f"{views[0]}[k] = v;")
    _after_barrier(r, f"{second.at('e')} = {views[1]}[n - 1 - e];")


def data_across_barrier(r: Region) -> None:
    first, second = array(r, U64, r.capacity), result(r, U64, r.capacity)
    r.body.append(f"{first.at('k')} = v;")
    _after_barrier(r, f"{second.at('e')} = {first.at('n - 1 - e')};")


def single_then_loop(r: Region) -> None:
    name, seen = variable(r, "u64", "announced", "0"), result(r, U64, r.capacity)
    r.before_loop += ["#pragma omp single", f"{name} += mix(n + round);"]
    r.body.append(f"{seen.at('k')} = v + {name};")


def total_after_barrier(r: Region) -> None:
    total, copy = variable(r, "u64", "total", "0"), variable(r, "u64", "copy", "0")
    r.barrier = True
    r.body += [r.rng.choice(["#pragma omp atomic", critical(r)]), f"{total} += v;"]
    r.after_loop += ["#pragma omp master", f"{copy} = {total};"]
    r.show(copy, copy)
