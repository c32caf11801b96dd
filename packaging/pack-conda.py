#!/usr/bin/env python3
"""Usage: pack-conda.py FOLDER

Packs the built OpenMR as a conda package, and makes FOLDER a channel that has it.
"""

import hashlib
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

SUBDIR = "linux-64"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def describe(prefix: Path) -> dict[str, Any]:
    plugin = prefix / "lib/omr/libomr.so"
    llvm = plugin.readlink().stem.removeprefix("libomr-")
    needs = output("readelf", "--version-info", plugin, prefix / "bin/omr", prefix / "bin/omr-cc")
    glibc = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs))
    # The runtime is linked into programs, against the sysroot's C library.
    toolchain = [f"{name} {llvm}.*" for name in ("clang", "clangxx", "llvm-openmp")] + ["gxx 12.*"]
    return {
        "name": "openmr",
        "version": output(prefix / "bin/omr", "--version").split()[1],
        "build": f"llvm{llvm}_0",
        "build_number": 0,
        "subdir": SUBDIR,
        "depends": [*toolchain, "sysroot_linux-64 >=2.28", f"__glibc >=2.{glibc}"],
    }


def pack(prefix: Path, channel: Path) -> None:
    index = describe(prefix)
    files = sorted(str(path.relative_to(prefix)) for path in prefix.rglob("*") if not path.is_dir())
    (prefix / "info").mkdir()
    (prefix / "info/index.json").write_text(json.dumps(index))
    (prefix / "info/files").write_text("\n".join(files) + "\n")
    package = channel / SUBDIR / "{name}-{version}-{build}.tar.bz2".format(**index)
    package.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name in ["info/index.json", "info/files", *files]:
            archive.add(prefix / name, name)

    content = package.read_bytes()
    record = {**index, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    for subdir, packages in ((SUBDIR, {package.name: record}), ("noarch", {})):
        (channel / subdir).mkdir(exist_ok=True)
        (channel / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, "packages": packages}))


def main() -> None:
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([Path(__file__).with_name("install"), prefix], check=True)
        pack(Path(prefix), Path(sys.argv[1]))


if __name__ == "__main__":
    main()
