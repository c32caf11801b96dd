"""OpenSSH servers on the sandbox's machines, and what their clients need."""

import shutil
import subprocess
from pathlib import Path

from machines import BASE_ENV, Machine, require, wait_for
from sandbox import STATE

PORT = 22


def make_key(file: Path) -> None:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file], check=True, env=BASE_ENV)


def configure() -> None:
    require("sshd", "ssh", "sftp")
    Path("/run/sshd").mkdir(mode=0o755)
    make_key(STATE / "host_key")
    make_key(STATE / "user_key")
    (STATE / "sshd_config").write_text(
        f"HostKey {STATE}/host_key\nAuthorizedKeysFile {STATE}/user_key.pub\nPidFile none\nStrictModes no\n"
        "PermitRootLogin prohibit-password\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
    )


def host_key() -> str:
    return (STATE / "host_key.pub").read_text()


def client_settings(known_hosts: Path) -> str:
    # The default key exchange costs ten times the CPU time.
    return f"IdentityFile {STATE}/user_key\nUserKnownHostsFile {known_hosts}\nKexAlgorithms curve25519-sha256\n"


def serve(machine: Machine) -> None:
    machine.daemon("sshd", shutil.which("sshd", path=BASE_ENV["PATH"]), "-D", "-e", "-f", STATE / "sshd_config")
    wait_for(f"sshd on {machine.name}", lambda: PORT in machine.ports())
