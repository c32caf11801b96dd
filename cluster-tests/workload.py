"""Builds workload.c, and steers it through the files that its first comment describes."""

import subprocess
import sys
import tempfile
from pathlib import Path

from machines import BASE_ENV, Machine
from sandbox import WORK

SOURCE = Path(__file__).with_name("workload.c")
PROGRAM = WORK / "workload"
APPLICATION = {"APPLICATION": "1"}
ROWS = 48
INPUT_BYTES = ROWS * 8192 * 8
_LINE = next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if "omp mapreduce" in line)
REGION = f"{SOURCE.name}:{_LINE}"


def build(binaries: Path) -> bytes:
    compiler = binaries.resolve() / "omr-cc"
    if not compiler.exists():
        sys.exit(f"{compiler} is missing: run make.")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "workload")
        flags = ["-O2", "-Werror", "-fomr-safe=access,open,write,close,usleep,kill,getpid"]
        subprocess.run([compiler, *flags, SOURCE.name, "-o", program], cwd=SOURCE.parent, check=True)
        return program.read_bytes()


def install(program: bytes, path: Path = PROGRAM) -> None:
    path.write_bytes(program)
    path.chmod(0o755)


def expected_output(host: Machine, entries: int, is_application: bool = False) -> str:
    """What an undisturbed run on the host's threads prints."""
    env = {**BASE_ENV, "OMR_ENGINE": "threads", "OMR_STRICT": "1", **(APPLICATION if is_application else {})}
    return host.output("sh", "-c", f"yes 0 | head -n {entries} | {PROGRAM}", env=env)


def order(what: str, *nodes: Machine) -> None:
    for node in nodes:
        node.path(f"/tmp/{what}").touch()


def lift(what: str, *nodes: Machine) -> None:
    for node in nodes:
        node.path(f"/tmp/{what}").unlink(missing_ok=True)


def started_rows(node: Machine, entry: int) -> list[int]:
    """The iterations of an entry that started on a machine, once for each start."""
    trace = node.path("/tmp/trace")
    lines = trace.read_text().split("\n")[:-1] if trace.exists() else []
    return [int(row) for number, row in map(str.split, lines) if int(number) == entry]
