"""Features that read and write shared memory without synchronising."""

from region import Region
from scalars import COMMON, FLOATS, U8, U64, WIDE
from storage import CONTIGUOUS, array, result, variable


def _own_index(r: Region) -> str:
    """An index that no other iteration of the entry has."""
    # 12007 is a prime above every trip count, so multiplying by it permutes.
    return r.rng.choice(["k", "k", "n - 1 - k", "(k + round + 5) % n", "k * 12007 % n"])


def read_array(r: Region) -> None:
    source = array(r, r.rng.choice(COMMON), r.capacity + 1)
    r.inputs.append(r.rng.choice(source.hints))
    stride = r.rng.choice([1, 5, 1000])
    changed = source.scalar.of("mix(e + round)")
    r.each_round.append(source.each(f"if (round && e % {stride} == 0) {source.at('e')} = {changed};"))
    for index in r.rng.sample(["k", "k + 1", "n - k", f"v % {source.length}"], r.rng.randint(1, 2)):
        r.body.append(f"v = mix(v + {source.scalar.digest(source.at(index))});")


def read_scalar(r: Region) -> None:
    scalar = r.rng.choice(COMMON + WIDE)
    name = variable(r, scalar.name, "s", "3")
    r.each_round.append(f"{name} = {scalar.of('mix(round + 1)')};")
    r.inputs.append(name)
    r.body.append(f"v += {scalar.digest(name)};")


def write_array(r: Region) -> None:
    target = result(r, r.rng.choice(COMMON + WIDE), r.capacity + 2)
    guard = f"if ({r.sometimes()}) " if r.chance(0.3) else ""
    r.body.append(f"{guard}{target.at(_own_index(r))} = {target.scalar.of(r.bits())};")


def write_scalar(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    name = variable(r, scalar.name, "s", "1")
    r.outputs.append(name)
    r.body.append(f"if (k == {r.rng.choice(['0', 'n / 2', 'n - 1'])}) {name} = {scalar.of('v')};")
    r.show(name, name, scalar)


def modify_array(r: Region) -> None:
    target = result(r, r.rng.choice(COMMON), r.capacity)
    scalar, cell = target.scalar, target.at(_own_index(r))
    if r.chance(0.5):
        r.each_round.append(f"{target.at(f'round % {target.length}')} = 9;")
    r.body.append(f"{cell} = {scalar.of(f'{scalar.digest(cell)} * 3 + v')};")
    r.body.append(f"v ^= {scalar.digest(cell)};")


def multiply_add(r: Region) -> None:
    """A variant that fuses this rounds differently from the reference."""
    scalar = r.rng.choice(FLOATS)
    x, y = array(r, scalar, r.capacity, fill="1.0 / (e + 3)"), result(r, scalar, r.capacity)
    r.body.append(f"{y.at('k')} = ({scalar.name})1.37 * {x.at('k')} + {y.at('k')};")


def interleave_bytes(r: Region) -> None:
    lanes = r.rng.randint(1, 3)
    target = result(r, U8, r.capacity * lanes)
    r.body.append(f"for (int j = 0; j < {lanes}; j++) {target.at('j * n + k')} += (unsigned char)(v >> j);")


def copy_bytes(r: Region) -> None:
    width = r.rng.choice([1, 3, 8, 37])
    target = result(r, U8, r.capacity * width, CONTIGUOUS)
    mine = f"&{target.at(f'k * {width}')}"
    size = r.rng.choice([str(width), f"v % {width + 1}"])
    call = r.rng.choice(["memset", "memcpy", "memmove"])
    if call == "memset":
        r.body.append(f"memset({mine}, (int)(v & 255), {size});")
    elif call == "memcpy":
        source = array(r, U8, width + 16, CONTIGUOUS)
        r.body.append(f"memcpy({mine}, &{source.at('v % 16')}, {size});")
    else:
        r.body.append(f"memmove({mine}, {mine} + 1, {width - 1});")


def linked_lists(r: Region) -> None:
    node, heads = f"struct {r.fresh('node')}", r.fresh("heads")
    r.header.append(f"{node} {{ u64 value; {node} *next; }};")
    r.setup.append(f"{node} *{heads}[5] = {{0}};")
    r.each_round.append(f"""for (int e = 0; e < {r.rng.choice([3, 40])}; e++) {{
        {node} *added = ({node} *)malloc(sizeof *added + {r.rng.choice([0, 5000])});
        *added = ({node}){{mix(e + round), {heads}[e % 5]}};
        {heads}[e % 5] = added;
        }}""")
    r.inputs.append(f"{heads}[]")
    r.body.append(f"for ({node} *at = {heads}[v % 5]; at; at = at->next) v = v * 3 + at->value;")
    r.cleanup.append(f"""for (int e = 0; e < 5; e++)
        for ({node} *at = {heads}[e], *next; at; at = next) {{ next = at->next; free(at); }}""")


def store_pointers(r: Region) -> None:
    """Addresses that workers store must mean the same on the host."""
    source, chosen = array(r, U64, 50, fill="mix(e)"), r.fresh("chosen")
    r.setup.append(f"u64 **{chosen} = (u64 **)calloc({r.capacity}, sizeof *{chosen});")
    r.body.append(f"{chosen}[k] = &{source.at('v % 50')};")
    r.report += ["digest = 0;", f"for (long e = 0; e < n; e++) digest = mix(digest + *{chosen}[e]);"]
    r.show(chosen, "digest")
    r.cleanup.append(f"free({chosen});")
