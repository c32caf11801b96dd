"""The namespaces around one whole cluster.

They have no names, so clusters cannot collide, and no route to anywhere else. When their first process ends, however it
ends, the kernel kills the others and drops the mounts and links. Nothing is left to tear down.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
STATE = Path("/run/cluster")  # settings and daemons' logs, which every machine sees
WORK = STATE / "work"  # programs and their output, which only the machine that runs them sees

MOUNTS, HOSTNAME, PIDS, NETWORK = 0x20000, 0x4000000, 0x20000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def unshare(kinds: int) -> None:
    _check(libc.unshare(kinds), "unshare")


def _mount(source: Path | str, target: Path | str, kind: str = "", flags: int = 0) -> None:
    result = libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)
    _check(result, f"mount {target}")


def bind(source: Path | str, target: Path | str) -> None:
    _mount(source, target, flags=MS_BIND)


def share(folder: Path, name: str) -> Path:
    """Shows a folder of the checkout to the machines that are made from now on."""
    (STATE / name).mkdir()
    bind(folder, STATE / name)
    return STATE / name


def cover(folder: Path | str) -> None:
    """Puts an empty file system over a folder."""
    _mount("tmpfs", folder, "tmpfs")


def die_with_parent() -> None:
    _check(libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)), "prctl")


def enter() -> None:
    """Returns in a new process inside the sandbox. The caller's process exits with that one's status."""
    if os.geteuid() != 0:
        sys.exit("The cluster tests must run as root: they make network, mount and process namespaces.")
    sys.stdout.flush()
    try:
        unshare(PIDS)
    except OSError as error:
        sys.exit(f"The cluster tests need namespaces, which a container must be privileged to make ({error}).")
    _continue_in_child()
    die_with_parent()
    unshare(MOUNTS | NETWORK)
    _mount("none", "/", flags=MS_REC | MS_PRIVATE)
    _mount("proc", "/proc", "proc")
    cover("/run")
    WORK.mkdir(parents=True)
    _continue_in_child()


def _continue_in_child() -> None:
    """The parent reaps orphans, as a first process must, until the child ends."""
    child = os.fork()
    if child == 0:
        return
    try:
        while (ended := os.wait())[0] != child:
            pass
        status = os.waitstatus_to_exitcode(ended[1])
        os._exit(status if status >= 0 else 128 - status)
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)
