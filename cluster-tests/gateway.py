"""A laptop outside the cluster. It reaches the gateway's sshd and the store, and nothing reaches it."""

import shlex

import ssh
from machines import HOME, Machine, ip, proc_text

# Only the laptop's ~/.ssh/config knows this name.
ALIAS = "cluster-door"
KNOWN_HOSTS = HOME / ".ssh/known_hosts"
REPLIES = 100  # a routing table


def start(laptop: Machine, gateway: Machine, login: dict[str, str], server: Machine, ports: tuple[int, ...]) -> dict:
    """`login` is what the gateway's login shell sets. Returns the laptop's settings."""
    _open(laptop, gateway, (ssh.PORT,))
    _open(laptop, server, ports)
    ssh.configure()
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in login.items() if not name.startswith("OMR_")]
    gateway.path(HOME / ".profile").write_text("".join(exports))
    ssh.serve(gateway)
    laptop.path(HOME / ".ssh").mkdir(mode=0o700)
    laptop.path(KNOWN_HOSTS).write_text(f"{gateway.address} {ssh.host_key()}")
    config = laptop.path(HOME / ".ssh/config")
    config.touch(mode=0o600)
    config.write_text(f"Host {ALIAS}\nHostName {gateway.address}\n{ssh.client_settings(KNOWN_HOSTS)}")
    return {"OMR_GATEWAY": f"root@{ALIAS}"}


def _open(laptop: Machine, machine: Machine, ports: tuple[int, ...]) -> None:
    """As behind NAT, only what these ports answer has a route to the laptop."""
    ip(f"route add {machine.address} dev eth0", prefix=laptop.prefix())
    rules = [f"rule add ipproto tcp sport {port} table {REPLIES}" for port in ports]
    ip(f"route add {laptop.address} dev eth0 table {REPLIES}", *rules, prefix=machine.prefix())
    # A filter would drop the laptop's ARP requests, whose source has no ordinary route.
    machine.output("sh", "-c", "echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")


def connections(gateway: Machine) -> list[int]:
    """The processes of sshd that each serve one connection."""
    pids = [*gateway.pids("sshd"), *gateway.pids("sshd-session")]
    return [pid for pid in pids if "[listener]" not in proc_text(pid, "cmdline")]
