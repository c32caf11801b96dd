"""Features that use OpenMP's other constructs inside a region."""

from region import Region
from scalars import U64
from storage import result, variable


def beside_loop(r: Region, lines: list[str]) -> None:
    r.nowait = True
    (r.before_loop if r.chance(0.5) else r.after_loop).extend(lines)


def once(r: Region) -> None:
    name = variable(r, "u64", "once", "1")
    directive = r.rng.choice(["single nowait", "master", "masked"])
    beside_loop(r, [f"#pragma omp {directive}", f"{name} = mix({name} + n);"])
    r.show(name, name)


def sections(r: Region) -> None:
    cells = result(r, U64, r.rng.randint(1, 6))
    lines = ["#pragma omp sections nowait", "{"]
    for index in range(cells.length):
        lines += ["#pragma omp section", f"{cells.at(str(index))} += mix(n + {index});"]
    beside_loop(r, [*lines, "}"])


def second_loop(r: Region) -> None:
    cells = result(r, U64, r.rng.choice([1, 7, 900]))
    schedule = r.rng.choice(["static", "static, 3", "dynamic", "guided"])
    beside_loop(r, [f"#pragma omp for schedule({schedule}) nowait", cells.each(f"{cells.at('e')} += mix(e + n);")])


def tasks(r: Region) -> None:
    spawn = f"""#pragma omp task shared(left) firstprivate(v){r.rng.choice(["", " if(k % 2)", " untied"])}
        left = mix(v + 1);
        #pragma omp task shared(right)
        right = mix(v + k);"""
    joined = r.rng.choice([f"{spawn}\n#pragma omp taskwait", f"#pragma omp taskgroup\n{{\n{spawn}\n}}"])
    r.body.append(f"if (k % {1 + r.capacity // 50} == 0) {{\nu64 left, right;\n{joined}\nv += left ^ right;\n}}")


def nested_parallel(r: Region) -> None:
    if r.chance(0.25):
        r.setup.append("omp_set_max_active_levels(2);")
        r.cleanup.append("omp_set_max_active_levels(1);")
    r.body.append(f"""if (k % {1 + r.capacity // 10} == 0) {{
        u64 inner = 0;
        #pragma omp parallel for reduction(+: inner){r.rng.choice(["", " num_threads(2)", " schedule(dynamic)"])}
        for (int j = 0; j < 9; j++) inner += mix(v + j);
        v ^= inner;
        }}""")
