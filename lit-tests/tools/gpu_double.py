"""Usage: gpu_double.py FOLDER ARGUMENTS...

Builds FOLDER/program with omr-cc, with the nvptx64 variant. Every kernel must assemble for sm_70 and sm_90. The folder
also gets the test double of the driver, each kernel's IR compiled for it, and `run`, which runs a command with the double.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUDA = HERE.parent.parent / "target" / "cuda"
FOR_THIS_CPU = [
    (r'(?m)^target .*|ptx_kernel |byval\([^)]*\)|"target-(cpu|features)"="[^"]*"', ""),
    (r"@llvm\.nvvm\.(?:read\.ptx\.sreg\.)?(\w+)(?:\.x)?", r"@double_\1"),
    (r"@__nv_", "@"),
]


def prepare(folder: Path) -> str:
    """For a folder that OMR_CC_DUMP has filled. Returns what ptxas says."""
    driver, report = folder / "libcuda.so", ""
    shared = ["clang", "-O1", "-w", "-shared", "-fPIC"]
    subprocess.run([*shared, HERE.parent / "gpu" / "Inputs" / "driver.c", "-o", driver], check=True)
    for ptx in sorted(folder.glob("*.ptx")):
        for architecture in ["sm_70", "sm_90"]:
            ptxas = [CUDA / "bin" / "ptxas", "-v", f"-arch={architecture}", ptx, "-o", os.devnull]
            report += subprocess.run(ptxas, check=True, stderr=subprocess.PIPE, text=True).stderr
        text = ptx.with_suffix(".kernels.ll").read_text()
        for pattern, replacement in FOR_THIS_CPU:
            text = re.sub(pattern, replacement, text)
        command = [*shared, "-x", "ir", "-", "-x", "none", driver, "-lm", "-o", ptx.with_suffix(".so")]
        subprocess.run(command, input=text, text=True, check=True)
    return report


def settings(folder: Path) -> dict[str, str]:
    paths = {"LD_LIBRARY_PATH": folder, "DOUBLE_KERNELS": folder, "DOUBLE_LOG": folder / "log"}
    return {"OMR_DEVICE": "gpu", **{name: str(path) for name, path in paths.items()}}


def main() -> None:
    folder, arguments = Path(sys.argv[1]).resolve(), sys.argv[2:]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    compiler = "omr-c++" if any(argument.endswith(".cpp") for argument in arguments) else "omr-cc"
    command = [compiler, "-fomr-targets=x86-64,nvptx64", *arguments, "-lm", "-o", str(folder / "program")]
    subprocess.run(command, env=os.environ | {"OMR_CC_DUMP": str(folder), "CUDA_HOME": str(CUDA)}, check=True)
    (folder / "ptxas").write_text(prepare(folder))
    exports = shlex.join(f"{name}={value}" for name, value in settings(folder).items())
    (folder / "run").write_text(f'#!/bin/sh\nrm -f {shlex.quote(str(folder / "log"))}\nexec env {exports} "$@"\n')
    (folder / "run").chmod(0o755)


if __name__ == "__main__":
    main()
