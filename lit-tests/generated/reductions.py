"""Features for the reduction clause. All but `inexact` give one result in any order."""

from region import INEXACT, Region
from scalars import COMMON, FLOATS, WIDE, Scalar
from storage import result, variable


def _operator(r: Region, scalar: Scalar) -> str:
    bitwise = [] if scalar.floating else ["&", "|", "^"]
    return r.rng.choice(["+", "+", "-", "*", "&&", "||", "min", "max", *bitwise])


def operand(r: Region, op: str, scalar: Scalar) -> str:
    """A right-hand side that does not overflow, round, or saturate the result at once."""
    rare_bit = f"((u64)(v % (n / 3 + 1) == 0) << {r.bits()} % {min(scalar.bits, 64)})"
    if op == "*":
        if scalar.signed:
            return f"(k == 1 ? 2 : {r.bits()} & 1 ? -1 : 1)"
        return f"({r.bits()} | 1)"
    if op in ("&", "|"):
        return scalar.of(f"~{rare_bit}" if op == "&" else rare_bit)
    if op in ("&&", "||"):
        return f"({r.bits()} % (n + 1) {'!=' if op == '&&' else '=='} 0)"
    if op in ("min", "max") and scalar.floating:
        return f"({scalar.name})(int){r.bits()}"
    return scalar.small(r.bits()) if op in ("+", "-") else scalar.of(r.bits())


def _update(r: Region, cell: str, op: str, scalar: Scalar) -> str:
    value = operand(r, op, scalar)
    if op in ("min", "max"):
        return f"if ({value} {'<' if op == 'min' else '>'} {cell}) {cell} = {value};"
    if op in ("&&", "||"):
        return f"{cell} = {cell} {op} {value};"
    return f"{cell} {op}= {value};"


def _start(op: str) -> str:
    return {"&&": "1", "||": "0", "&": "-3"}.get(op, "3")


def scalar_reduction(r: Region) -> None:
    scalar = r.rng.choice(COMMON + WIDE)
    op = _operator(r, scalar)
    name = variable(r, scalar.name, "total", _start(op))
    r.either_clause(f"reduction({op}: {name})")
    r.outputs.append(name)
    r.body.append(_update(r, name, op, scalar))
    r.show(name, name, scalar)


def bool_reduction(r: Region) -> None:
    op = r.rng.choice(["&&", "||"])
    name = variable(r, "bool", "flag", _start(op))
    r.either_clause(f"reduction({op}: {name})")
    r.body.append(_update(r, name, op, COMMON[0]))
    r.show(name, name)


def complex_reduction(r: Region) -> None:
    part = r.rng.choice(FLOATS)
    name = variable(r, f"_Complex {part.name}", "z", "1")
    r.either_clause(f"reduction(+: {name})")
    r.body.append(f"{name} += __builtin_complex({part.small('v')}, {part.small('v >> 9')});")
    r.show(name, f"__real__ {name}", part)
    r.show(name, f"__imag__ {name}", part)


def section_reduction(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    op = _operator(r, scalar)
    lower, length = r.rng.choice([0, 1, 5, 100]), r.rng.choice([1, 4, 33, 700])
    # Clang does not privatise a section of a global, or behind a global pointer; "interior" is on the heap.
    target = result(r, scalar, lower + length + 2, ["stack", "vla", "interior"], _start(op))
    bounds = [str(bound) if r.chance(0.6) else variable(r, "int", "bound", str(bound)) for bound in (lower, length)]
    r.either_clause(f"reduction({op}: {target.name}[{bounds[0]}:{bounds[1]}])")
    r.body.append(_update(r, target.at(f"{lower} + mix(v) % {length}"), op, scalar))


def whole_array_reduction(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    op = _operator(r, scalar)
    target = result(r, scalar, r.rng.choice([3, 40]), ["global", "stack", "vla", "matrix"], _start(op))
    r.either_clause(f"reduction({op}: {target.name})")
    r.body.append(_update(r, target.at(f"mix(v) % {target.length}"), op, scalar))


def large_array_reduction(r: Region) -> None:
    scalar, length = r.rng.choice(COMMON), r.rng.choice([9000, 50000])
    op = r.rng.choice(["+", "+", "max"])
    place, section = r.rng.choice([("global", ""), ("file static", ""), ("interior", f"[0:{length}]")])
    target = result(r, scalar, length, [place], "3")
    r.either_clause(f"reduction({op}: {target.name}{section})")
    r.body.append(_update(r, target.at(f"mix(v) % {length}"), op, scalar))


def pruning(r: Region) -> None:
    """The running maximum decides which iterations do their work, but not the result."""
    best, bound = variable(r, r.rng.choice(["long", "double"]), "record", "0"), r.rng.choice(["n - k", "k", "v % 999"])
    r.either_clause(f"reduction(max: {best})")
    r.body.append(f"""if ((long)({bound}) > {best}) {{
        long score = (long)({bound}) - (long)(mix(v) % 50);
        if (score > {best}) {best} = score;
        }}""")
    r.show(best, best)


def declared_reduction(r: Region) -> None:
    op, merge = r.fresh("op"), r.fresh("merge")
    record = f"struct {r.fresh('summary')}"
    r.header.append(f"{record} {{ u64 modulus, sum; unsigned char top; }};")
    r.function(
        f"void {merge}({record} *into, const {record} *from)",
        "into->sum = (into->sum + from->sum) % into->modulus;\nif (from->top > into->top) into->top = from->top;",
    )
    empty = r.fresh("empty")
    r.home.definitions.append(f"static void {empty}({record} *s, u64 modulus) {{ *s = ({record}){{modulus, 0, 0}}; }}")
    initializer = r.rng.choice(["omp_priv = {1000003, 0, 0}", f"{empty}(&omp_priv, omp_orig.modulus)"])
    r.home.definitions.append(
        f"#pragma omp declare reduction({op}: {record}: {merge}(&omp_out, &omp_in)) initializer({initializer})"
    )
    name = variable(r, record, "summary", f"({record}){{1000003, 4, 1}}")
    r.either_clause(f"reduction({op}: {name})")
    r.body.append(f"{{ {record} one = {{0, v >> 40, (unsigned char)v}}; {merge}(&{name}, &one); }}")
    r.show(name, f"{name}.sum * 256 + {name}.top")


def inexact(r: Region) -> None:
    name = variable(r, r.rng.choice(FLOATS).name, "rounded", "0.1")
    op, term = r.rng.choice([("+", "1.0 / (1 + v % 1013)"), ("*", "1 + 1e-5 * (v % 17)")])
    r.either_clause(f"reduction({op}: {name})")
    r.body.append(f"{name} {op}= {term};")
    r.report.append(f'printf("{INEXACT} %a\\n", (double){name});')
