"""Machines on a bridge inside the sandbox, each with its own network, name and temporary folders."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sandbox
from sandbox import CHECKOUT, STATE, WORK

# The tests themselves run on the switch, so their proxies and clients are plain threads.
ADDRESSES = {
    "host": "10.77.0.1",
    "node1": "10.77.0.11",
    "node2": "10.77.0.12",
    "node3": "10.77.0.13",
    **{f"node{number}": f"10.77.0.1{number}" for number in range(4, 9)},
    "store": "10.77.0.20",
    "laptop": "10.78.0.1",
}
SWITCH = "10.77.0.254"
LOGS = STATE / "logs"
HANG_SECONDS = 120
CASE_SECONDS = 12 * HANG_SECONDS
HOME = Path("/var/tmp")
# Small JVMs that compile little start in half the time.
JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
BASE_ENV = {
    "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
    "HOME": str(HOME),
    "LANG": "C.UTF-8",
    **{name: os.environ[name] for name in ["JAVA_HOME"] if name in os.environ},
}


# Folders of the checkout that every machine sees, at the path for which the programs in them were installed.
INSTALLED: list[Path] = []


class HangError(AssertionError):
    """Something did not happen within a generous time."""


def wait_for(what: str, probe: Callable, detail: Callable | None = None, seconds: int = HANG_SECONDS):
    """Returns the probe's first true value. `detail` tells what there was instead."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise HangError(f"waited {seconds} s for {what}" + (f": {detail()}" if detail else ""))
        time.sleep(0.05)
    return value


def require(*tools: Path | str) -> None:
    for tool in tools:
        if not shutil.which(tool, path=BASE_ENV["PATH"]):
            sys.exit(f"{tool} is missing: run make cluster-tools.")


def ip(*commands: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, env=BASE_ENV)


def make_switch() -> None:
    LOGS.mkdir()
    lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in ADDRESSES.items())]
    (STATE / "hosts").write_text("\n".join(lines) + "\n")
    # ssh, sshd and Java take the home folder from here, not from HOME.
    users = Path("/etc/passwd").read_text()
    (STATE / "passwd").write_text(re.sub(r"(?m)^root:.*", f"root:x:0:0:root:{HOME}:/bin/bash", users))
    ip("link set lo up", "link add switch type bridge", f"address add {SWITCH}/24 dev switch", "link set switch up")


def proc_text(pid: int, name: str) -> str:
    """A file of /proc/PID, or nothing if the process has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Machine:
    def __init__(self, name: str, runs_programs: bool = False, private_tmp: bool = True):
        """Only the machine that runs the programs sees them and the checkout."""
        self.name = name
        self._runs_programs = runs_programs
        self._private_tmp = private_tmp
        self.address = ADDRESSES[name]
        self._daemons: list[subprocess.Popen] = []
        # This process keeps the namespaces alive, so that files and addresses outlast a crash of the machine.
        self._holder = subprocess.Popen(
            ["sleep", "infinity"],
            preexec_fn=self._isolate,  # noqa: PLW1509 (machines are made before any thread)
            start_new_session=True,
            env=BASE_ENV,
        )
        self._network = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        ip(f"link add {name} type veth peer name eth0 netns {self._holder.pid}", f"link set {name} master switch up")
        ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up", prefix=self.prefix())

    def _isolate(self) -> None:
        sandbox.unshare(sandbox.MOUNTS | sandbox.NETWORK | sandbox.HOSTNAME)
        socket.sethostname(self.name)
        sandbox.bind(STATE / "hosts", "/etc/hosts")
        sandbox.bind(STATE / "passwd", "/etc/passwd")
        own = [CHECKOUT, (CHECKOUT / "target").resolve(), Path.cwd(), WORK]
        handles = {folder: os.open(folder, os.O_PATH) for folder in own}
        installed = {folder: os.open(folder, os.O_PATH) for folder in INSTALLED}
        private = [Path("/var/tmp"), Path("/dev/shm"), *([Path("/tmp")] if self._private_tmp else [])]
        for folder in private:
            sandbox.cover(folder)
        for folder, handle in handles.items():
            if not self._runs_programs:
                if folder.exists() and folder != Path("/"):
                    sandbox.cover(folder)
            elif any(folder.is_relative_to(covered) for covered in private):
                folder.mkdir(parents=True, exist_ok=True)
                sandbox.bind(f"/proc/self/fd/{handle}", folder)
        for folder, handle in installed.items():
            folder.mkdir(parents=True, exist_ok=True)
            sandbox.bind(f"/proc/self/fd/{handle}", folder)
        os.chdir("/")

    def prefix(self, folder: Path | str = "/tmp") -> tuple[str, ...]:
        """Put before a command, runs it on this machine without a process in between."""
        return ("nsenter", f"--target={self._holder.pid}", "--net", "--uts", "--mount", "env", f"--chdir={folder}")

    def path(self, path: Path | str) -> Path:
        """Where the tests find a file of this machine."""
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def output(self, *command: str | Path, env: dict[str, str] = BASE_ENV, seconds: int = HANG_SECONDS) -> str:
        result = subprocess.run(
            [*self.prefix(), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=seconds,
            check=False,
        )
        if result.returncode != 0:
            raise AssertionError(f"{command} on {self.name} ended with {result.returncode}:\n{result.stderr}")
        return result.stdout

    def daemon(self, log: str, *command: str | Path, env: dict[str, str] = BASE_ENV) -> None:
        with open(LOGS / f"{self.name}-{log}.log", "ab") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            daemon = subprocess.Popen([*self.prefix(), *command], env=env, start_new_session=True, **streams)
        self._daemons.append(daemon)
        # Until nsenter has moved it here, a crash or a freeze would miss it.
        wait_for(f"{log} to start on {self.name}", lambda: daemon.pid in self.pids() or daemon.poll() is not None)

    def wait_for(self, what: str, probe: Callable) -> None:
        """Gives up as soon as one of the machine's daemons ends."""

        def while_running():
            assert all(daemon.poll() is None for daemon in self._daemons), f"a daemon ended before {what}"
            return probe()

        wait_for(what, while_running)

    def ports(self) -> set[int]:
        """The TCP ports on which something listens."""
        tables = [proc_text(self._holder.pid, f"net/{table}").splitlines()[1:] for table in ("tcp", "tcp6")]
        rows = [line.split() for table in tables for line in table]
        return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"}

    def traffic(self) -> int:
        """The bytes that have crossed the machine's link, in both directions."""
        (line,) = (line for line in proc_text(self._holder.pid, "net/dev").splitlines() if "eth0:" in line)
        counters = line.split(":")[1].split()
        return int(counters[0]) + int(counters[8])

    def sockets(self, state: str, process: str = "omr-") -> list[tuple[str, str]]:
        """The local and remote ends of the TCP sockets of the processes whose names start so."""
        lines = self.output("ss", "--tcp", "--numeric", "--processes", "--no-header", "state", state).splitlines()
        return [tuple(line.split()[2:4]) for line in lines if f'"{process}' in line]

    def remote_addresses(self) -> set[str]:
        """Those that OpenMR's processes are connected to. A listener shows IPv4 addresses in IPv6's form."""
        ends = (remote.rpartition(":")[0] for _, remote in self.sockets("established"))
        return {end.strip("[]").removeprefix("::ffff:") for end in ends}

    def pids(self, name: str | None = None) -> list[int]:
        """The live processes of this machine, or those with this name. /proc shows only the sandbox's."""
        found = []
        for pid in (int(entry) for entry in os.listdir("/proc") if entry.isdigit()):
            with suppress(OSError):
                here = pid != self._holder.pid and os.readlink(f"/proc/{pid}/ns/net") == self._network
                if here and name in (None, proc_text(pid, "comm").strip()):
                    found.append(pid)
        return found

    def describe(self, pid: int) -> str:
        command = proc_text(pid, "cmdline").replace("\0", " ")
        return f"{proc_text(pid, 'comm').strip()} on {self.name} ({command[:200]})"

    def freeze(self) -> None:
        # The second round catches what was forked during the first.
        for _ in range(2):
            send(self.pids(), signal.SIGSTOP)

    def thaw(self) -> None:
        send(self.pids(), signal.SIGCONT)

    def crash(self) -> None:
        """Kills every process. They are frozen first, so that none reports the death of another."""
        self.freeze()
        wait_for(f"the processes of {self.name} to die", lambda: send(self.pids(), signal.SIGKILL) or not self.pids())
        for daemon in self._daemons:
            daemon.wait(HANG_SECONDS)
        self._daemons.clear()

    def cut(self) -> None:
        """Drops every packet. The machine's own link stays up, so nobody is told."""
        ip(f"link set {self.name} nomaster")

    def reconnect(self) -> None:
        ip(f"link set {self.name} master switch")
