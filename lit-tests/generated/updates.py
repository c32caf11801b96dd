"""Features for `atomic` and `critical` whose effects only flow into shared memory."""

from reductions import operand
from region import INEXACT, Region
from scalars import COMMON, FLOATS, U64, Scalar
from storage import CONTIGUOUS, Array, array, result, variable


def critical(r: Region) -> str:
    return "#pragma omp critical" + (f"({r.fresh('lock')})" if r.chance(0.4) else "")


def _target(r: Region, scalar: Scalar, start: str) -> str:
    """A shared scalar, or a bin of a histogram."""
    if r.chance(0.5):
        name = variable(r, scalar.name, "shared", start)
        r.show(name, name, scalar)
        return name
    bins = result(r, scalar, r.rng.choice([2, 19, 1500]), fill=start)
    return bins.at(f"{r.bits()} % {bins.length}")


def atomic_update(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    operators = ["+", "+", "-", "*", "++", "--"]
    if not scalar.floating:
        operators += ["&", "|", "^"]
    if not scalar.signed:
        operators += ["<<", ">>", "/"]
    op = r.rng.choice(operators)
    cell = _target(r, scalar, "-3" if op in ("&", ">>", "/") else "3")
    if op in ("++", "--"):
        forms = [f"{cell}{op};", f"{op}{cell};"]
    else:
        value = {"<<": "(k < 2)", ">>": "(k < 2)", "/": "(k < 2 ? 3u : 1u)"}.get(op) or operand(r, op, scalar)
        forms = [f"{cell} {op}= {value};"] * 2 + [f"{cell} = {cell} {op} {value};"]
        if op in ("+", "*", "&", "|", "^"):
            forms.append(f"{cell} = {value} {op} {cell};")
    clause = r.rng.choice(["", "", " update", " seq_cst", " relaxed"])
    r.body += [f"#pragma omp atomic{clause}", r.rng.choice(forms)]


def atomic_write(r: Region) -> None:
    cell = _target(r, r.rng.choice(COMMON), "0")
    r.body += [f"if ({r.sometimes()}) {{", "#pragma omp atomic write", f"{cell} = 1 + round;", "}"]


def atomic_extreme(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    cell, value, relation = _target(r, scalar, "7"), r.fresh("candidate"), r.rng.choice("<>")
    r.body += [
        f"{scalar.name} {value} = {scalar.of(r.bits())};",
        "#pragma omp atomic compare",
        f"if ({cell} {relation} {value}) {{ {cell} = {value}; }}",
    ]


def atomic_in_function(r: Region) -> None:
    scalar, name = r.rng.choice(COMMON), r.fresh("bump")
    r.function(f"void {name}({scalar.name} *to, u64 x)", f"#pragma omp atomic\n*to += {scalar.small('x')};")
    r.body.append(f"{name}(&{_target(r, scalar, '0')}, v);")


def critical_sums(r: Region) -> None:
    scalars = r.rng.sample(COMMON, r.rng.randint(1, 2))
    sums = [f"{_target(r, scalar, '1')} += {scalar.small(r.bits())};" for scalar in scalars]
    r.body += [critical(r), "{", *sums, "}"]


def best_so_far(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    best, where, score = variable(r, scalar.name, "best", "0"), variable(r, "long", "where", "-1"), r.fresh("score")
    r.body.append(f"""{scalar.name} {score} = {scalar.small(r.bits())};
        {critical(r)}
        if ({score} > {best} || ({score} == {best} && k < {where})) {{
        {best} = {score};
        {where} = k;
        }}""")
    r.show(best, best, scalar)
    r.show(where, where)


def best_with_copy(r: Region) -> None:
    length, tour = r.rng.choice([3, 40, 300]), r.fresh("tour")
    best, kept = variable(r, "u64", "best", "0"), result(r, U64, length, CONTIGUOUS)
    copy = r.rng.choice([f"memcpy(&{kept.at('0')}, {tour}, sizeof {tour});", kept.each(f"{kept.at('e')} = {tour}[e];")])
    # Equal scores have equal tours, so a tie needs no rule.
    r.body.append(f"""u64 {tour}[{length}];
        {kept.each(f"{tour}[e] = v ^ e;")}
        {critical(r)}
        if (v > {best}) {{
        {best} = v;
        {copy}
        }}""")
    r.show(best, best)


def overflow_if_regrouped(r: Region) -> None:
    """Every order of the updates is exact, but their operands must not be combined with each other first."""
    single, double = FLOATS
    scalar, start, update, count = r.rng.choice(
        [
            (double, "0x1p-1000", "*= 0x1p33", 60),
            (double, "0x1p1000", "*= 0x1p-33", 60),
            (double, "0x1p1000", "/= 0x1p400", 5),
            (double, "-0x1.8p1023", "+= 0x1p1022", 6),
            (single, "0x1p-120f", "*= 0x1p40f", 6),
            (single, "0x1.8p127f", "-= 0x1p126f", 6),
        ]
    )
    name = variable(r, scalar.name, "scaled", start)
    r.each_round.append(f"{name} = {start};")
    directive = r.rng.choice(["#pragma omp atomic", critical(r)])
    r.body += [f"if ({r.rng.choice(['k', 'n - 1 - k'])} < {count}) {{", directive, f"{name} {update};", "}"]
    r.show(name, name, scalar)


def nested_criticals(r: Region) -> None:
    """The inner lock is taken by itself too."""
    outer, inner, lock = _target(r, U64, "1"), _target(r, U64, "2"), f"#pragma omp critical({r.fresh('lock')})"
    r.body += [critical(r), "{", f"{outer} += v;", lock, f"{inner} += v >> 3;", "}"]
    if r.chance(0.5):
        r.body += [f"if ({r.sometimes()}) {{", lock, f"{inner} += k;", "}"]


def unreached_critical(r: Region) -> None:
    """The region names a lock that its caller holds."""
    lock, name = r.fresh("lock"), r.fresh("note")
    verbose, lines = variable(r, "int", "verbose", "opaque(0)"), variable(r, "long", "lines", "0")
    # Clang refuses a block that it can see inside another of the same name.
    statement = r.rng.choice(["++*lines;", 'printf("%ld\\n", ++*lines);'])
    r.function(f"void {name}(long *lines)", f"#pragma omp critical({lock})\n{statement}")
    r.held_locks.append(lock)
    r.body.append(f"if ({verbose}) {name}(&{lines});")
    r.show(lines, lines)


def sorted_list(r: Region) -> tuple[Array, str]:
    """A list and its length, emptied before each entry and printed in order after it."""
    items, count = array(r, U64, r.capacity, CONTIGUOUS), variable(r, "int", "count", "0")
    r.each_round.append(f"{count} = 0;")
    r.report += [
        f"qsort(&{items.at('0')}, {count}, sizeof(u64), ascending);",
        f"digest = {count};",
        f"for (int e = 0; e < {count}; e++) digest = mix(digest + {items.at('e')});",
    ]
    r.show(items.name, "digest")
    return items, count


def append(r: Region) -> None:
    items, count = sorted_list(r)
    r.body += [f"if ({r.sometimes()}) {{", critical(r), f"{items.at(f'{count}++')} = v;", "}"]


def merge_sums(r: Region) -> None:
    scalar, mine, top = r.rng.choice(COMMON), r.fresh("mine"), r.fresh("top")
    total, highest = variable(r, scalar.name, "merged", "1"), variable(r, "u64", "highest", "0")
    r.before_loop += [f"{scalar.name} {mine} = 0;", f"u64 {top} = 0;"]
    r.body += [f"{mine} += {scalar.small(r.bits())};", f"if (v > {top}) {top} = v;"]
    merges = [f"{total} += {mine};", f"if ({top} > {highest}) {highest} = {top};"]
    r.after_loop += [critical(r), "{", *merges[: r.rng.randint(1, 2)], "}"]
    r.show(total, total, scalar)
    r.show(highest, highest)


def merge_inexact(r: Region) -> None:
    total, mine = variable(r, "double", "rounded", "0.1"), r.fresh("mine")
    r.before_loop.append(f"double {mine} = 0;")
    r.body.append(f"{mine} += 1.0 / (1 + v % 1013);")
    r.after_loop += [r.rng.choice(["#pragma omp atomic", critical(r)]), f"{total} += {mine};"]
    r.report.append(f'printf("{INEXACT} %a\\n", {total});')


def merge_buffer(r: Region) -> None:
    scalar, length, mine = r.rng.choice(COMMON), r.rng.choice([1, 10, 600]), r.fresh("mine")
    totals, on_heap = result(r, scalar, length), r.chance(0.5)
    t = scalar.name
    r.before_loop.append(
        f"{t} *{mine} = ({t} *)calloc({length}, sizeof({t}));" if on_heap else f"{t} {mine}[{length}] = {{0}};"
    )
    r.body.append(f"{mine}[{r.bits()} % {length}] += {scalar.small('v')};")
    add = f"{totals.at('e')} += {mine}[e];"
    if r.chance(0.7):
        r.after_loop += [critical(r), totals.each(add)]
    else:
        r.after_loop.append(totals.each(f"{{\n#pragma omp atomic\n{add}\n}}"))
    if on_heap:
        r.after_loop.append(f"free({mine});")
