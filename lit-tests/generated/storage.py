"""The places where a program can keep its data."""

from dataclasses import dataclass

from region import Region
from scalars import Scalar

NAMED = ["global", "file static", "local static", "stack"]
CONTIGUOUS = [*NAMED, "vla", "heap", "interior", "member"]
ANYWHERE = [*CONTIGUOUS, "rows", "matrix", "records"]


@dataclass(frozen=True)
class Array:
    name: str
    scalar: Scalar
    length: int
    element: str
    hints: list[str]

    def at(self, index: str) -> str:
        return self.element.replace("$", f"({index})")

    def each(self, statement: str) -> str:
        return f"for (long e = 0; e < {self.length}; e++) {statement}"


def declare(r: Region, type_name: str, name: str, extent: str, place: str) -> None:
    declaration = f"{type_name} {name}{extent};"
    if place == "global":
        r.header.append(f"extern {declaration}")
        r.rng.choice(r.units).definitions.append(declaration)
    elif place == "file static":
        r.home.definitions.append(f"static {declaration}")
    else:
        r.setup.append(f"static {declaration}" if place == "local static" else declaration)


def variable(r: Region, type_name: str, stem: str, value: str) -> str:
    """A shared variable that is set once, or before every entry."""
    name = r.fresh(stem)
    declare(r, type_name, name, "", r.rng.choice([*NAMED, "stack", "stack"]))
    r.setup.append(f"{name} = {value};")
    if r.chance(0.4):
        r.each_round.append(f"{name} = {value};")
    return name


def array(r: Region, scalar: Scalar, length: int, places: list[str] = ANYWHERE, fill: str = "") -> Array:
    """An array whose element `e` starts as `fill`, or as a small number."""
    made = _allocate(r, scalar, length, r.rng.choice(places))
    fill = fill or scalar.small(f"mix(e + {r.rng.randrange(999)})")
    r.setup.append(made.each(f"{made.at('e')} = {fill};"))
    return made


def result(r: Region, scalar: Scalar, length: int, places: list[str] = ANYWHERE, fill: str = "") -> Array:
    """An array that is printed whole after each entry, so that stray writes show too."""
    made = array(r, scalar, length, places, fill)
    r.outputs.append(r.rng.choice(made.hints))
    r.report += ["digest = 0;", made.each(f"digest = mix(digest + {scalar.digest(made.at('e'))});")]
    r.show(made.name, "digest")
    return made


def _allocate(r: Region, scalar: Scalar, length: int, place: str) -> Array:
    name, t = r.fresh("a"), scalar.name
    element = f"{name}[$]"
    hints = [f"{name}[0:{length}]"]
    width = r.rng.choice([3, 16, 100])
    rows = -(-length // width)
    if place in NAMED:
        declare(r, t, name, f"[{length}]", place)
        hints += [name, f"{name}[]"]
    elif place == "vla":
        r.setup.append(f"{t} {name}[opaque({length})];")
        hints.append(f"{name}[]")
    elif place == "heap":
        declare(r, f"{t} *", name, "", r.rng.choice(["stack", "stack", "global"]))
        r.setup.append(f"{name} = ({t} *)malloc({length} * sizeof({t}));")
        r.cleanup.append(f"free({name});")
    elif place == "interior":
        offset = r.rng.choice([1, 7, 4093])
        r.setup.append(f"{t} *{name} = ({t} *)calloc({length + offset}, sizeof({t})) + {offset};")
        r.cleanup.append(f"free({name} - {offset});")
    elif place == "member":
        r.setup.append(f"struct {{ char tag; {t} *p; }} {name} = {{1, ({t} *)malloc({length} * sizeof({t}))}};")
        r.cleanup.append(f"free({name}.p);")
        element, hints = f"{name}.p[$]", [f"{name}.p[0:{length}]", name]
    elif place == "records":
        r.setup.append(f"struct {name} {{ char tag; {t} x; }} *{name};")
        r.setup.append(f"{name} = (struct {name} *)calloc({length}, sizeof *{name});")
        r.cleanup.append(f"free({name});")
        element = f"{name}[$].x"
    else:
        element, hints = f"{name}[$ / {width}][$ % {width}]", [f"{name}[0:{rows}]"]
        if place == "matrix":
            declare(r, t, name, f"[{rows}][{width}]", r.rng.choice(NAMED))
        else:
            each_row = f"for (int e = 0; e < {rows}; e++)"
            r.setup.append(f"{t} **{name} = ({t} **)malloc({rows} * sizeof *{name});")
            r.setup.append(f"{each_row} {name}[e] = ({t} *)malloc({width} * sizeof({t}));")
            r.cleanup += [f"{each_row} free({name}[e]);", f"free({name});"]
    return Array(name, scalar, length, element, hints)
