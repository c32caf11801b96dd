"""Features of real applications: files, allocations that last, locks, counters and calls that only the host can make."""

from region import Region
from scalars import U64
from storage import result, variable


def file_per_iteration(r: Region) -> None:
    """Some iterations read a file that the host has written, and write one that it reads."""
    stem, step, seen = r.fresh("file"), 1 + r.capacity // 6, result(r, U64, r.capacity)
    r.function(
        f"FILE *{stem}(char kind, long number, const char *mode)",
        f'char name[64];\nsnprintf(name, sizeof name, "{stem}%c%ld", kind, number);\nreturn fopen(name, mode);',
    )
    r.each_round.append(f"""for (long e = 0; e < n; e += {step}) {{
        FILE *in = {stem}('i', e, "w");
        fprintf(in, "%ld", e + round), fclose(in), fclose({stem}('o', e, "w"));
        }}""")
    r.body.append(f"""if (k % {step} == 0) {{
        char text[24] = {{0}};
        FILE *in = {stem}('i', k, "r"), *out = {stem}('o', k, "{r.rng.choice(["w", "a", "r+"])}");
        {seen.at("k")} = fread(text, 1, 23, in) + strtol(text, 0, 10) + !{stem}('x', k, "r");
        fwrite(&v, sizeof v, 1, out), fclose(in), fclose(out);
        }}""")
    r.report.append(f"""digest = 0;
        for (long e = 0; e < n; e += {step}) {{
        u64 word = 0;
        FILE *out = {stem}('o', e, "r");
        digest = mix(digest + fread(&word, 1, sizeof word, out)) + word, fclose(out);
        }}""")
    r.show(stem, "digest")


def shared_file(r: Region) -> None:
    """All append to one file, by its name or through the host's stream."""
    name, is_hosts = r.fresh("table"), r.chance(0.5)
    r.each_round.append(f'FILE *{name} = fopen("{name}", "w");' + ("" if is_hosts else f"fclose({name});"))
    by_name = f'FILE *own = fopen("{name}", "a");\nfwrite(&v, sizeof v, 1, own), fclose(own);'
    append = f"fwrite(&v, sizeof v, 1, {name});" if is_hosts else by_name
    r.body.append(f"if (k % {1 + r.capacity // 20} == 0) {{\n{append}\n}}")
    r.report += [f"fclose({name});"] * is_hosts
    r.report.append(f"""digest = 0, {name} = fopen("{name}", "r");
        for (u64 word; fread(&word, sizeof word, 1, {name});) digest += mix(word);
        fclose({name});""")
    r.show(name, "digest")


def lasting_allocation(r: Region) -> None:
    kept = r.fresh("kept")
    r.setup.append(f"u64 **{kept} = (u64 **)calloc({r.capacity}, sizeof *{kept});")
    if r.chance(0.5):
        r.each_round.append(f"for (long e = 0; e < n; e++) {kept}[e] = (u64 *)malloc(8);")
        block = r.rng.choice([f"(free({kept}[k]), malloc(40))", f"realloc({kept}[k], 400)"])
        renew = f"{kept}[k] = (u64 *){block};"
    else:
        renew = f"{kept}[k] = (u64 *)malloc(8);"
    r.body += [renew, f"*{kept}[k] = v;"]
    r.report += ["digest = 0;", f"for (long e = 0; e < n; e++) digest = mix(digest + *{kept}[e]), free({kept}[e]);"]
    r.show(kept, "digest")
    r.cleanup.append(f"free({kept});")


def rare_trap(r: Region) -> None:
    """The task that goes home has changed its element by then, which must count once."""
    seen = result(r, U64, r.capacity)
    r.body += [f"{seen.at('k')} += v;", f"if (k == {r.rng.choice(['0', 'n / 2', 'n - 1'])}) v += getppid() > 0;"]


def locked_sum(r: Region) -> None:
    lock, total = r.fresh("lock"), variable(r, "u64", "total", "0")
    r.setup.append(f"omp_lock_t {lock};\nomp_init_lock(&{lock});")
    r.body.append(f"if ({r.sometimes()}) omp_set_lock(&{lock}), {total} += mix(v), omp_unset_lock(&{lock});")
    r.show(total, total)


def progress(r: Region) -> None:
    """Each count is seen once, by any iteration."""
    done, seen, own = variable(r, "long", "done", "0"), variable(r, "u64", "seen", "0"), r.fresh("own")
    r.body.append(f"""for (int step = 0; step < 300 + k % 2; step++) v = mix(v);
        long {own};
        #pragma omp atomic capture
        {own} = ++{done};
        if ({own} % 3 == 0) {{
        #pragma omp critical
        {seen} += mix({own});
        }}""")
    r.show(seen, seen)


def thread_local_scratch(r: Region) -> None:
    name = r.fresh("scratch")
    r.function(
        f"u64 {name}(u64 x)",
        """static __thread u64 *own;
        if (!own) own = (u64 *)malloc(64);
        own[x % 8] = mix(x);
        return *(u64 *)disguise(own + x % 8);""",
    )
    r.body.append(f"v = {name}(v);")
