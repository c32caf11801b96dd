"""Features of C++."""

from region import Form, Region, Unit
from scalars import COMMON, U64
from storage import result, variable
from updates import critical


def _vector(r: Region, element: str, arguments: str = "") -> str:
    name = r.fresh("vector")
    r.traits.includes.add("vector")
    r.setup.append(f"std::vector<{element}> {name}{arguments};")
    return name


def vectors(r: Region) -> None:
    scalar = r.rng.choice(COMMON)
    name = _vector(r, scalar.name, f"({r.capacity}, 3)")
    cell = r.rng.choice([f"{name}[k]", f"{name}.at(k)", f"*({name}.begin() + k)"])
    r.body += [f"v += {scalar.digest(cell)};", f"{cell} = {scalar.of('v')};"]
    r.report += ["digest = 0;", f"for (auto e : {name}) digest = mix(digest + {scalar.digest('e')});"]
    r.show(name, "digest")


def scratch_vector(r: Region) -> None:
    r.traits.includes.add("vector")
    kind = r.rng.choice(["iteration", "clause"] + ["thread"] * 2 * (r.form is not Form.COMBINED))
    if kind == "clause":
        name = _vector(r, "u64", "(2)")
        r.either_clause(f"firstprivate({name})")
    else:
        name = r.fresh("scratch")
        (r.body if kind == "iteration" else r.before_loop).append(f"std::vector<u64> {name}(2);")
    if r.chance(0.5):
        r.body += [f"{name}[n > 0] = mix(v);", f"v += {name}[round >= 0];"]
    else:
        fill = f"for (u64 j = 0; j <= v % 5; j++) {name}.push_back(v ^ j);"
        r.body += [f"{name}.clear();", fill, f"v += {name}.back() + {name}.size();"]


def appended_vector(r: Region) -> None:
    name = _vector(r, "u64")
    r.body += [f"if ({r.sometimes()}) {{", critical(r), f"{name}.push_back(v);", "}"]
    r.report += [f"digest = {name}.size();", f"for (u64 e : {name}) digest += mix(e);"]
    r.show(name, "digest")


def strings(r: Region) -> None:
    r.traits.includes.add("string")
    name = r.fresh("word")
    r.setup.append(f"std::string {name}({r.rng.choice([2, 40])}, 'x');")
    r.each_round.append(f"{name} += 'a' + round;")
    r.body.append(f"""{{
        std::string text = {name} + std::to_string(v % 100000);
        v += text.size() + text.find('7') + text[v % text.size()];
        }}""")


def closure(r: Region) -> None:
    cells, salt, name = result(r, U64, r.capacity, ["heap", "stack", "rows"]), r.fresh("salt"), r.fresh("closure")
    kind = r.rng.choice(["auto", "auto", "std::function<u64(long, u64)>"])
    if kind != "auto":
        r.traits.includes.add("functional")
    r.setup.append(f"u64 {salt} = 0;")
    r.each_round.append(f"{salt} += n;")
    definition = f"{kind} {name} = [&](long at, u64 x) {{ return {cells.at('at')} += x ^ {salt}; }};"
    r.rng.choice([r.setup, r.body]).append(definition)
    r.body.append(f"v += {name}(k, v);")


def virtual_call(r: Region) -> None:
    base, shapes, cells = r.fresh("Shape"), r.fresh("shapes"), result(r, U64, r.capacity)
    r.header.append(f"""struct {base} {{
        u64 size = 3;
        virtual u64 apply(u64 &cell, u64 x) const {{ return x + size; }}
        virtual ~{base}() {{}}
        }};
        struct Other{base} : {base} {{
        u64 apply(u64 &cell, u64 x) const override {{ return cell += x * size; }}
        }};""")
    r.setup.append(f"{base} *{shapes}[] = {{new {base}, new Other{base}}};")
    r.each_round.append(f"{shapes}[round % 2]->size += 2;")
    r.body.append(f"v += {shapes}[v & 1]->apply({cells.at('k')}, v);")
    if r.chance(0.3):
        r.body.append(f"v += dynamic_cast<Other{base} *>({shapes}[k & 1]) != nullptr;")
    r.cleanup.append(f"for (auto shape : {shapes}) delete shape;")


def exception(r: Region) -> None:
    """A destructor writes shared memory while the stack unwinds."""
    error, name, cells = r.fresh("Error"), r.fresh("risky"), result(r, U64, r.capacity)
    r.header.append(f"struct {error} {{ u64 code; }};")
    r.function(
        f"u64 {name}(u64 &cell, u64 x)",
        f"""struct Guard {{ u64 &cell; ~Guard() {{ cell++; }} }} guard{{cell}};
        if (x % {2 + r.capacity // 20} == 0) throw {error}{{x >> 9}};
        return cell += x;""",
    )
    r.body.append(f"try {{ v += {name}({cells.at('k')}, v); }} catch (const {error} &error) {{ v ^= error.code; }}")


def failed_allocation(r: Region) -> None:
    r.traits.includes.add("new")
    total = variable(r, "u64", "allocated", "0")
    r.body.append(f"""try {{
        char *block = (char *)disguise(new char[k % {2 + r.capacity // 5} == 1 ? 1ul << 46 : 9]);
        block[0] = v & 63;
        {r.rng.choice(["#pragma omp atomic", critical(r)])}
        {total} += block[0];
        delete[] block;
        }} catch (const std::bad_alloc &) {{
        v++;
        }}""")
    r.show(total, total)


def reference(r: Region) -> None:
    total, name = variable(r, "u64", "total", "1"), r.fresh("reference")
    r.setup.append(f"u64 &{name} = {total};")
    if r.chance(0.5):
        r.either_clause(f"reduction(+: {name})")
    else:
        r.body.append(r.rng.choice(["#pragma omp atomic", critical(r)]))
    r.body.append(f"{name} += v;")
    r.show(total, total)


def private_object(r: Region) -> None:
    """Each thread's copy hands in its sum when it is destroyed."""
    tally, name, total = r.fresh("Tally"), r.fresh("tally"), variable(r, "u64", "total", "0")
    r.header.append(f"""struct {tally} {{
        u64 *total, sum = 0;
        {tally}(u64 *total) : total(total) {{}}
        {tally}(const {tally} &other) : total(other.total) {{}}
        ~{tally}() {{
        {r.rng.choice(["#pragma omp atomic", critical(r)])}
        *total += sum;
        }}
        }};""")
    if r.form is Form.COMBINED or r.chance(0.5):
        r.setup.append(f"{tally} {name}(&{total});")
        r.either_clause(f"firstprivate({name})")
    else:
        r.before_loop.append(f"{tally} {name}(&{total});")
    r.body.append(f"{name}.sum += v;")
    r.show(total, total)


def replaced_new(r: Region) -> None:
    """Its blocks cannot be given to the library's `delete`, nor the library's to its own."""
    r.traits.replaces_new = True
    unit = r.home
    if r.chance(0.7):
        unit = Unit(f"allocator_{r.name}.cpp", ["#include <new>", "#include <stdlib.h>"])
        r.traits.separate_units.append(unit)
    r.rng.choice([appended_vector, appended_vector, scratch_vector, strings])(r)
    unit.definitions.append("""void *operator new(size_t size) {
        char *block = (char *)malloc(size + 16);
        if (!block) throw std::bad_alloc();
        return block + 16;
        }
        void operator delete(void *p) noexcept { if (p) free((char *)p - 16); }
        void operator delete(void *p, size_t) noexcept { operator delete(p); }""")
    r.traits.includes.add("new")
