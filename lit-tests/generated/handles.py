"""Features that keep a pointer as an integer."""

from region import Region
from scalars import U64
from storage import CONTIGUOUS, result, variable
from updates import critical


def _forms(r: Region, pointer: str, anchor: str) -> tuple[list[str], str]:
    """Integers that stand for a pointer, and a pattern that makes its address from them."""
    address = f"(u64){pointer}"
    return r.rng.choice(
        [
            ([address], "{0}"),
            ([f"{address} - (u64){anchor}"], f"(u64){anchor} + {{0}}"),
            ([f"{address} >> 32", f"{address} & 0xffffffff"], "{0} << 32 | {1}"),
        ]
    )


def disguised(r: Region, pointer: str) -> str:
    """A pointer to u64 that the region rebuilds from integers that the host has stored."""
    parts, pattern = _forms(r, pointer, f"&{variable(r, 'u64', 'anchor', '0')}")
    return f"((u64 *)({pattern.format(*(variable(r, 'u64', 'handle', part) for part in parts))}))"


def shared_array(r: Region) -> None:
    cells = result(r, U64, r.capacity, CONTIGUOUS)
    r.body.append(f"{disguised(r, f'&{cells.at(str(0))}')}[k] += v;")


def private_array(r: Region) -> None:
    """A critical block reads what the iteration wrote through a handle."""
    total, anchor = variable(r, "u64", "total", "0"), variable(r, "u64", "anchor", "0")
    parts, pattern = _forms(r, "own", f"&{anchor}")
    r.body.append(f"""{{
        u64 own[2] = {{1, 2}};
        u64 handle[] = {{{", ".join(f"(u64)opaque({part})" for part in parts)}}};
        ((u64 *)({pattern.format("handle[0]", "handle[1]")}))[k & 1] = v;
        {critical(r)}
        {total} += own[0] ^ own[1];
        }}""")
    r.show(total, total)
