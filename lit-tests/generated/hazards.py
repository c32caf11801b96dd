"""Features that are valid OpenMP but may keep a region on the host."""

from region import Region
from scalars import U64
from storage import CONTIGUOUS, array, result, variable
from updates import critical, sorted_list


def aliased_update(r: Region) -> None:
    """Each iteration sees its own update through another pointer, so deferring it would show."""
    cells, alias = result(r, U64, r.capacity, CONTIGUOUS), r.fresh("alias")
    r.setup.append(f"u64 *{alias} = disguise(&{cells.at('0')});")
    update = [r.rng.choice(["#pragma omp atomic", critical(r)]), f"{cells.at('k')} += v;"]
    touch = [r.rng.choice([f"v ^= {alias}[k];", f"{alias}[k] *= 3;", f"{alias}[k] = k;"])]
    r.body += update + touch if r.chance(0.7) else touch + update
    seen = result(r, U64, r.capacity)
    r.body.append(f"{seen.at('k')} = v;")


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


def escaping_allocation(r: Region) -> None:
    kept = r.fresh("kept")
    r.setup.append(f"u64 **{kept} = calloc({r.capacity}, sizeof *{kept});")
    if r.chance(0.5):
        r.each_round.append(f"for (long e = 0; e < n; e++) {kept}[e] = malloc(8);")
        renew = r.rng.choice([f"free({kept}[k]), {kept}[k] = malloc(40);", f"{kept}[k] = realloc({kept}[k], 400);"])
    else:
        renew = f"{kept}[k] = malloc(8);"
    r.body += [renew, f"*{kept}[k] = v;"]
    r.report += ["digest = 0;", f"for (long e = 0; e < n; e++) digest = mix(digest + *{kept}[e]), free({kept}[e]);"]
    r.show(kept, "digest")
    r.cleanup.append(f"free({kept});")


def data_across_barrier(r: Region) -> None:
    first, second = array(r, U64, r.capacity), result(r, U64, r.capacity)
    r.barrier = True
    r.body.append(f"{first.at('k')} = v;")
    r.after_loop += ["#pragma omp for", f"for (long e = 0; e < n; e++) {second.at('e')} = {first.at('n - 1 - e')};"]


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
