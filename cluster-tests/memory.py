"""Watches how much memory a program and its workers hold, each together with its helpers."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from machines import Machine, proc_text


def _status(pid: int) -> dict[str, str]:
    return dict(re.findall(r"(\w+):\s*(\S+)", proc_text(pid, "status")))


def _memory_files(pid: int) -> dict[int, int]:
    """Bytes by inode. Pages of such files take memory even while nobody maps them."""
    sizes = {}
    with suppress(OSError):
        for file in Path(f"/proc/{pid}/fd").iterdir():
            # A pack that is closed meanwhile must not hide the others.
            with suppress(OSError):
                if os.readlink(file).startswith(("/memfd:", "/dev/shm/")):
                    sizes[file.stat().st_ino] = file.stat().st_blocks * 512
    return sizes


def _held(states: dict[int, dict[str, str]], pids: list[int]) -> int:
    # The kernel's high-water marks catch what happens between samples.
    marks = sum(int(states[pid]["VmHWM"]) << 10 for pid in pids)
    own = sum(int(states[pid][kind]) << 10 for pid in pids for kind in ("RssAnon", "RssFile"))
    files = {inode: size for pid in pids for inode, size in _memory_files(pid).items()}
    return max(marks, own + sum(files.values()))


class Peaks:
    """The most bytes that each worker held, and that the program did with everything else on the machine.

    Store clients leave their parents. The oldest is the program's, and a worker's is the one that shares its memory.
    """

    def __init__(self, machine: Machine):
        self._machine = machine
        self._programs_client: list[int] = []
        self.program = 0
        self.workers: dict[int, int] = defaultdict(int)

    def sample(self) -> None:
        states = {pid: state for pid in sorted(self._machine.pids()) if "VmHWM" in (state := _status(pid))}
        workers, clients = (
            [pid for pid in states if states[pid]["Name"] == name] for name in ("omr-worker", "omr-store")
        )
        self._programs_client = self._programs_client or clients[:1]
        clients = [pid for pid in clients if pid not in self._programs_client]
        self.program = max(self.program, _held(states, [pid for pid in states if pid not in workers + clients]))
        for worker in workers:
            files = _memory_files(worker).keys()
            own = sorted(clients, key=lambda client, files=files: len(files & _memory_files(client).keys()))[-1:]
            self.workers[worker] = max(self.workers[worker], _held(states, [worker, *own]))
