"""Features that use OpenMP's other constructs inside a region."""

from region import LARGEST_TEAM, Region
from scalars import U64
from storage import array, result, variable


def thread_state(r: Region) -> None:
    slots = array(r, U64, LARGEST_TEAM)
    r.body.append(f"{slots.at('omp_get_thread_num()')} += v;")
    r.report += ["digest = 0;", slots.each(f"digest += {slots.at('e')};")]
    r.show(slots.name, "digest")


def _beside_loop(r: Region, lines: list[str]) -> None:
    r.nowait = True
    (r.before_loop if r.chance(0.5) else r.after_loop).extend(lines)


def once(r: Region) -> None:
    name = variable(r, "u64", "once", "1")
    directive = r.rng.choice(["single nowait", "master", "masked"])
    _beside_loop(r, [f"#pragma omp {directive}", f"{name} = mix({name} + n);"])
    r.show(name, name)


def sections(r: Region) -> None:
    cells = result(r, U64, r.rng.randint(1, 6))
    lines = ["#pragma omp sections nowait", "{"]
    for index in range(cells.length):
        lines += ["#pragma omp section", f"{cells.at(str(index))} += mix(n + {index});"]
    _beside_loop(r, [*lines, "}"])


def second_loop(r: Region) -> None:
    cells = result(r, U64, r.rng.choice([1, 7, 900]))
    schedule = r.rng.choice(["static", "static, 3", "dynamic", "guided"])
    _beside_loop(r, [f"#pragma omp for schedule({schedule}) nowait", cells.each(f"{cells.at('e')} += mix(e + n);")])


def tasks(r: Region) -> None:
    spawn = f"""#pragma omp task shared(left) firstprivate(v){r.rng.choice(["", " if(k % 2)", " untied"])}
        left = mix(v + 1);
        #pragma omp task shared(right)
        right = mix(v + k);"""
    joined = r.rng.choice([f"{spawn}\n#pragma omp taskwait", f"#pragma omp taskgroup\n{{\n{spawn}\n}}"])
    r.body.append(f"if (k % {1 + r.capacity // 50} == 0) {{\nu64 left, right;\n{joined}\nv += left ^ right;\n}}")


def nested_parallel(r: Region) -> None:
    r.body.append(f"""if (k % {1 + r.capacity // 10} == 0) {{
        u64 inner = 0;
        #pragma omp parallel for reduction(+: inner){r.rng.choice(["", " num_threads(2)", " schedule(dynamic)"])}
        for (int j = 0; j < 9; j++) inner += mix(v + j);
        v ^= inner;
        }}""")
