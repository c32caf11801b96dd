"""Jobs are submitted over SSH from a laptop that the cluster cannot reach."""

import re
import signal
import time

import gateway
import ssh
import workload
from clusters import Cluster
from machines import HOME, Machine, send
from program import NOT_STRICT, REACHABLE, Program
from registry import on
from sandbox import WORK

OUTAGE_SECONDS = 20


def has_route(source: Machine, target: Machine) -> bool:
    return source.output("sh", "-c", f"ip route get {target.address} || true") != ""


def check_first_attempt_counted(program: Program) -> None:
    """Lets the held tasks go on. They must be the ones whose results the entry takes."""
    workload.lift("hold", *program.cluster.nodes)
    stats = program.end()
    assert stats["retries"] == 0, stats
    assert sorted(program.started_rows(*program.cluster.nodes)) == list(range(workload.ROWS))


def without_copies(cluster: Cluster) -> Program:
    """A speculative copy of a held task would look like a job that was started again."""
    return Program(cluster, **REACHABLE, OMR_HADOOP_ARGS="-D mapreduce.map.speculative=false")


@on("slurm+gateway", "hadoop+gateway", full=["spark+gateway"])
def dropped_connection_loses_nothing(cluster: Cluster) -> None:
    laptop = cluster.client
    assert not any(has_route(machine, laptop) for machine in (cluster.host, cluster.server, *cluster.nodes))
    assert not any(has_route(laptop, node) for node in cluster.nodes)

    program = without_copies(cluster)
    program.begin_held_anywhere()
    victims = program.wait_for("a connection", lambda: gateway.connections(cluster.host))
    send(victims, signal.SIGKILL)
    program.wait_for("a new connection", lambda: set(gateway.connections(cluster.host)) - set(victims))
    check_first_attempt_counted(program)
    program.finish()
    assert cluster.host.path(HOME / ".cache/omr").is_dir()
    cluster.wait_until_idle()


@on("slurm+gateway", full=["spark+gateway", "hadoop+gateway"])
def job_goes_on_while_the_laptop_is_offline(cluster: Cluster) -> None:
    program = without_copies(cluster)
    program.begin_held_anywhere()
    cluster.client.cut()
    # The gateway's goodbye is lost too, so the laptop comes back with a dead connection.
    send(gateway.connections(cluster.host), signal.SIGKILL)
    workload.lift("hold", *cluster.nodes)
    time.sleep(OUTAGE_SECONDS)
    cluster.client.reconnect()
    check_first_attempt_counted(program)
    program.enter(pause=0)
    program.finish()


@on("slurm+gateway")
def unknown_or_changed_host_key_is_refused(cluster: Cluster) -> None:
    known_hosts = cluster.client.path(gateway.KNOWN_HOSTS)
    ssh.make_key(WORK / "other_key")
    for known in ("", f"{cluster.host.address} {(WORK / 'other_key.pub').read_text()}"):
        known_hosts.write_text(known)
        program = Program(cluster)
        program.begin()
        program.fail_with("OMR307", gateway.ALIAS, r"(?i)host key")
        assert known_hosts.read_text() == known

    program = Program(cluster, **NOT_STRICT)
    assert [program.enter(pause=0)["engine"] for _ in range(3)] == ["threads"] * 3
    program.finish(fell_back=True)
    assert re.findall(r"\[OMR\d+\]", program.stderr()) == ["[OMR307]"]
    assert not cluster.host.path(HOME / ".cache/omr").exists()
    assert cluster.store.names("staging") == []
