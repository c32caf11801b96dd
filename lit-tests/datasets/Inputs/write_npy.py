"""Writes small .npy files, and the raw bytes that they must become."""

import gzip
import struct
from pathlib import Path


def write(name: str, descr: str | list, shape: tuple, data: bytes, fortran: bool = False) -> None:
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).ljust(117).encode() + b"\n"
    Path(f"{name}.npy").write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data)


little = struct.pack("<6i", *range(6))
Path("little.raw").write_bytes(little)
Path("complex.raw").write_bytes(struct.pack("<2f", 1, 2))
write("big", ">i4", (2, 3), struct.pack(">6i", *range(6)))
write("complex", ">c8", (1,), struct.pack(">2f", 1, 2))
write("fortran", "<i4", (2, 3), little, fortran=True)
write("text", "<U1", (6,), little)
write("short", "<i4", (2, 3), little[:20])
Path("big.npy.gz").write_bytes(gzip.compress(Path("big.npy").read_bytes()))
Path("table.csv").write_text("1.5,2.5\n3.5,4.5\n")

# NumPy describes padding as a field without a name. There are enough records for some to straddle packs.
fields = [("id", ">i2"), ("", "|V2"), ("at", [("x", ">f4", (2,)), ("y", "<i4")]), ("tag", "|S4")]
rows = range(1_000_000)


def records(order: str) -> bytes:
    mixed, rest = struct.Struct(f"{order}h2x2f"), struct.Struct("<i4s")
    return b"".join(mixed.pack(row % 999, row, -row) + rest.pack(row, b"abc") for row in rows)


write("records", fields, (len(rows),), records(">"))
Path("records.raw").write_bytes(records("<"))
write("objects", [("id", "<i4"), ("any", "|O")], (1,), bytes(12))
