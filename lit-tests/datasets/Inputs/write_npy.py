"""Writes small .npy files, and the raw bytes that they must become."""

import struct
from pathlib import Path


def write(name: str, descr: str, shape: tuple, data: bytes, fortran: bool = False) -> None:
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
