"""Runs one command and times it, here or, through cluster-tests/bench_cluster.py, on a cluster's host."""

import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HANG_SECONDS = 300
SAMPLE_SECONDS = 0.01


class BenchError(Exception):
    """A measurement cannot be had, or cannot be trusted."""


class Finished(NamedTuple):
    stdout: str
    wall: float
    own_peak: int = 0  # bytes of the process itself, if they were watched
    family_peak: int = 0  # with its descendants


def _family(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return [pid, *(member for child in children for member in _family(child))]


def _held(pid: int) -> int:
    """The high-water mark catches what happens between samples. Memory files count even while they are not mapped.

    The commons are the workers' copy of the program's data, so they count for each worker, and not for the host.
    """
    try:
        fields = re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        sizes = {name: int(size) << 10 for name, size in fields}
        is_worker = Path(f"/proc/{pid}/comm").read_text().strip() == "omr-worker"
        kind = re.compile("/memfd:" if is_worker else "/memfd:(?!omr-commons)")
        files = [fd.stat() for fd in Path(f"/proc/{pid}/fd").iterdir() if kind.match(os.readlink(fd))]
        in_files = sum({file.st_ino: file.st_blocks * 512 for file in files}.values())
        return max(sizes["VmHWM"], sizes["RssAnon"] + sizes["RssFile"] + in_files)
    except (OSError, KeyError):
        return 0


def run(command: Sequence[str], env: Mapping[str, str], watch_memory: bool = False) -> Finished:
    # Files rather than pipes: a helper that outlives the program would keep a pipe open.
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+", errors="replace") as stderr:
        own_peak = family_peak = 0
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )
        ended = os.pidfd_open(process.pid)
        try:
            while not select.select([ended], [], [], SAMPLE_SECONDS if watch_memory else HANG_SECONDS)[0]:
                if time.perf_counter() - start >= HANG_SECONDS:
                    raise BenchError(f"{' '.join(command)} did not end within {HANG_SECONDS} s")
                held = [_held(pid) for pid in _family(process.pid)]
                own_peak, family_peak = max(own_peak, held[0]), max(family_peak, sum(held))
            wall = time.perf_counter() - start
        finally:
            os.close(ended)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            raise BenchError(f"{' '.join(command)} ended with {process.returncode}:\n{stderr.read()[-2000:]}")
        return Finished(stdout.read(), wall, own_peak, family_peak)
