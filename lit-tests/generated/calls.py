"""Features that call the program's own functions or the C library."""

from region import UNORDERED, Region
from scalars import COMMON, U64
from storage import NAMED, array, result, variable


def _pure_function(r: Region) -> str:
    name = r.fresh("f")
    r.function(f"u64 {name}(u64 x)", f"return per_file(x) * {r.rng.randrange(3, 99, 2)} + (x >> 7);")
    return name


def call(r: Region) -> None:
    r.body.append(f"v = {_pure_function(r)}(v);")


def call_reading_global(r: Region) -> None:
    table, name = array(r, U64, 9, ["global"]), r.fresh("lookup")
    r.each_round.append(f"{table.at('round')} += 11;")
    constants = "static const short known[] = {2, 3, 5, 7};"
    r.function(f"u64 {name}(u64 x)", f"{constants}\nreturn {table.at('x % 9')} * known[x & 3];")
    r.body.append(f"v += {name}(v);")


def call_writing(r: Region) -> None:
    target, name = result(r, r.rng.choice(COMMON), r.capacity), r.fresh("put")
    r.function(f"void {name}({target.scalar.name} *to, u64 x)", f"*to = {target.scalar.of('x')};")
    r.body.append(f"{name}(&{target.at('k')}, v);")


def pass_struct(r: Region) -> None:
    record, name = f"struct {r.fresh('record')}", r.fresh("turn")
    r.header.append(f"{record} {{ u64 x[{r.rng.choice([1, 6])}]; float y; }};")
    r.function(f"{record} {name}({record} s)", "s.x[0] += (u64)s.y;\nreturn s;")
    r.body.append(f"v ^= {name}(({record}){{{{v >> 3}}, (float)(k % 9)}}).x[0];")


def recursion(r: Region) -> None:
    name = r.fresh("descend")
    r.function(f"u64 {name}(u64 x, int d)", f"return d < 2 ? x : {name}(x + 1, d - 1) ^ mix({name}(x, d - 2));")
    r.body.append(f"v += {name}(v, v % 6);")


def function_pointer(r: Region) -> None:
    first, second, name = _pure_function(r), _pure_function(r), r.fresh("pick")
    kind = r.rng.choice(["variable", "constant table", "heap table", "chosen inside"])
    if kind == "variable":
        name = variable(r, "transform", "pick", first)
        r.each_round.append(f"{name} = opaque(round) % 2 ? {first} : {second};")
        r.body.append(f"v = {name}(v);")
    elif kind == "chosen inside":
        r.body.append(f"v = (v & 4 ? {first} : {second})(v);")
    else:
        if kind == "constant table":
            r.setup.append(f"static const transform {name}[] = {{{first}, {second}}};")
        else:
            r.setup.append(f"transform *{name} = (transform *)malloc(2 * sizeof *{name});")
            r.each_round.append(f"{name}[round % 2] = {first}, {name}[1 - round % 2] = {second};")
            r.cleanup.append(f"free({name});")
        r.body.append(f"v = {name}[v & 1](v);")


def scratch(r: Region) -> None:
    allocate = r.rng.choice(
        [
            "u64 *w = (u64 *)malloc(size * sizeof *w);",
            "u64 *w = (u64 *)calloc(size, sizeof *w);",
            "u64 *w = (u64 *)realloc(malloc(8), size * sizeof *w);",
            "u64 w[size];",
        ]
    )
    r.body.append(f"""{{
        size_t size = 1 + v % 9;
        {allocate}
        for (size_t j = 0; j < size; j++) w[j] = mix(v + j);
        {"qsort(w, size, sizeof *w, ascending);" if r.chance(0.4) else ""}
        v += w[k % size];
        {"free(w);" if "alloc" in allocate else ""}
        }}""")


def library(r: Region) -> None:
    choices = [
        "v += (u64)sqrt((double)(v & 0xffff)) + (u64)fmod(k, 7.0);",
        '{ char text[32]; snprintf(text, sizeof text, "%llu", v >> k % 60); v += strlen(text) + text[0]; }',
        "{ unsigned short state[3] = {1}; state[1] = v, state[2] = k; v += (u64)(erand48(state) * 1000); }",
        "assert(k < n);",
    ]
    r.body.append(r.rng.choice(choices))


def parse_text(r: Region) -> None:
    """The library reads shared memory that nothing in the region changes."""
    text = r.fresh("text")
    r.setup.append(f"char {text}[32];")
    r.each_round.append(f'snprintf({text}, sizeof {text}, "%ld:%d", 1000 + n, round);')
    r.body.append(r.rng.choice([f"v += strtol({text} + k % 3, 0, 10);", f"v += strchr({text} + k % 3, ':') - {text};"]))


def printing(r: Region) -> None:
    word = array(r, U64, 4, NAMED)
    line = f'"{UNORDERED} %ld %llx %s\\n", k, v + {word.at("k % 4")}, v & 1 ? "odd" : "even"'
    statement = r.rng.choice([f"printf({line});", f"fprintf(stdout, {line});", f'puts("{UNORDERED} here");'])
    r.body.append(f"if (k % {1 + r.capacity // 12} == 0) {statement}")
