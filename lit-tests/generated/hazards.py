"""Features that are valid OpenMP but may keep a region on the host."""

from region import LARGEST_TEAM, UNORDERED, Region
from scalars import U64, Scalar
from storage import CONTIGUOUS, array, result, variable
from updates import critical, sorted_list


def aliased_update(r: Region) -> None:
    """Each iteration sees its own update through another pointer, so deferring it would show."""
    cells, alias = result(r, U64, r.capacity, CONTIGUOUS), r.fresh("alias")
    r.setup.append(f"u64 *{alias} = (u64 *)disguise(&{cells.at('0')});")
    update = [r.rng.choice(["#pragma omp atomic", critical(r)]), f"{cells.at('k')} += v;"]
    touch = [r.rng.choice([f"v ^= {alias}[k];", f"{alias}[k] *= 3;", f"{alias}[k] = k;"])]
    r.body += update + touch if r.chance(0.7) else touch + update
    seen = result(r, U64, r.capacity)
    r.body.append(f"{seen.at('k')} = v;")


def aliased_text(r: Region) -> None:
    """As `aliased_update`, but it is the library that reads, from a few bytes before the update."""
    rows = array(r, Scalar("char", 8), r.capacity * 8, CONTIGUOUS, "e % 8 == 7 ? 0 : '1'")
    alias, seen = r.fresh("alias"), result(r, U64, r.capacity)
    r.each_round.append(f"for (long e = 0; e < n; e++) {rows.at('e * 8 + 4')} = '1';")
    r.setup.append(f"char *{alias} = (char *)disguise(&{rows.at('0')});")
    mine = f"{alias} + k * 8"
    reads = [
        f"{seen.at('k')} = strtol({mine}, 0, 10);",
        f"{seen.at('k')} = strchr({mine}, '2') != 0;",
        f'{{ char copy[9]; snprintf(copy, sizeof copy, "<%s", {mine}); {seen.at("k")} = copy[5]; }}',
        f'if (k % {1 + r.capacity // 12} == 0) printf("{UNORDERED} %ld %s\\n", k, {mine});',
    ]
    directive = r.rng.choice(["#pragma omp atomic", critical(r)])
    r.body += [directive, f"{rows.at('k * 8 + 4')} += 1 + v % 3;", r.rng.choice(reads)]


def racing_store(r: Region) -> None:
    """Any of the stored words is right, but not a mixture of their bytes. The bytes beside it have one writer each."""
    word, name = r.rng.choice(["unsigned short", "int", "u64"]), r.fresh("race")
    values = [5, 0x900] if word == "unsigned short" else [5, 0x900, 0x70000, 0x3000000]
    r.setup.append(f"struct {{ {word} found; unsigned char marks[4]; }} {name};")
    r.each_round.append(f"memset(&{name}, 0, sizeof {name});")
    r.dawdle()
    for index, value in enumerate(values):
        chosen = f"k == (n - 1) * {index} / {len(values) - 1}"
        r.body.append(f"if ({chosen}) {name}.found = {value}, {name}.marks[{index}] = v | 1;")
        r.show(f"mark_{name}", f"{name}.marks[{index}]")
    r.show(name, " || ".join(f"{name}.found == {value}" for value in values))


def nested_team(r: Region) -> None:
    """The inner team is real if nesting is on, or if the outer one has a single thread."""
    if r.chance(0.75):
        r.setup.append("omp_set_max_active_levels(2);")
        r.cleanup.append("omp_set_max_active_levels(1);")
    seen = result(r, U64, r.capacity)
    told = r.rng.choice(["1", "omp_get_num_threads()", "omp_get_level()", "omp_get_active_level()"])
    r.body.append(f"""if (k % {1 + r.capacity // 4} == 0) {{
        u64 parts[{LARGEST_TEAM}] = {{0}};
        #pragma omp parallel num_threads({r.rng.randint(2, 3)})
        parts[omp_get_thread_num()] = v + {told};
        {seen.at("k")} = parts[0] + 3 * parts[1] + 5 * parts[2];
        }}""")


def host_only_callback(r: Region) -> None:
    seen, name, when = result(r, U64, r.capacity), r.fresh("ask"), r.rng.choice(["0", "3", "-1"])
    r.function(f"u64 {name}(u64 x)", f"return x == (u64)opaque({when}) ? getppid() > 0 : mix(x);")
    r.body.append(f"{seen.at('k')} = v + {variable(r, 'transform', 'callback', name)}(k);")


def ticket(r: Region) -> None:
    items, count = sorted_list(r)
    slot = r.fresh("slot")
    directive = r.rng.choice(["#pragma omp atomic capture", critical(r)])
    r.body += [f"int {slot};", directive, f"{slot} = {count}++;", f"{items.at(slot)} = v;"]


def first_to_arrive(r: Region) -> None:
    """The result leaves the critical block through a private variable's memory."""
    taken, winners, won = variable(r, "int", "taken", "0"), variable(r, "long", "winners", "0"), r.fresh("won")
    r.each_round.append(f"{taken} = 0;")
    r.either_clause(f"reduction(+: {winners})")
    r.body.append(f"""int {won}[2] = {{0}};
        {critical(r)}
        if (!{taken}) {taken} = {won}[k & 1] = 1;
        {winners} += {won}[0] + {won}[1];""")
    r.show(winners, winners)
