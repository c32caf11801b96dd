"""Features that poll a volatile flag."""

from region import Region
from storage import declare, variable


def _await(flag: str, seen: str) -> str:
    # The limit turns a hang into a wrong line.
    return f"for (int tries = 0; !{flag} && tries < 5000; tries++) usleep(1000);\n{seen} = {flag};"


def _flag(r: Region) -> str:
    name = r.fresh("stop")
    declare(r, "volatile int", name, "", "global")
    r.each_round.append(f"{name} = 0;")
    return name


def never_set(r: Region) -> None:
    flag = variable(r, "volatile int", "stop", "0")
    r.each_round.append(f"{flag} = round == 1;")
    r.body.append(f"if (!{flag}) v = mix(v);")


def set_by_iteration(r: Region) -> None:
    """A search that stops at any match. All writers store the same value."""
    flag = _flag(r)
    r.body.append(f"if (!{flag} && {r.sometimes()}) {flag} = 1;")
    r.show(flag, flag)


def set_by_thread(r: Region) -> None:
    """The first thread waits for the last."""
    flag, seen = _flag(r), variable(r, "int", "seen", "0")
    r.before_loop.append(f"""if (omp_get_thread_num() == omp_get_num_threads() - 1) {flag} = 1;
        if (omp_get_thread_num() == 0) {{
        {_await(flag, seen)}
        }}""")
    r.show(seen, seen)


def set_by_handler(r: Region) -> None:
    flag, seen, handler = _flag(r), variable(r, "int", "seen", "0"), r.fresh("ring")
    r.function(f"void {handler}(int number)", f"{flag} = 1;")
    r.each_round += [f"signal(SIGALRM, {handler});", "ualarm(40000, 0);"]
    r.body.append(f"if (k == n / 2) {{\n{_await(flag, seen)}\n}}")
    # An empty loop has not waited, and the alarm must not ring in the next entry.
    r.report.append(f"while (!{flag}) usleep(1000);")
    r.show(seen, seen)
