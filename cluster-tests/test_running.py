"""Undisturbed runs: what travels to the nodes, where tasks go, and what the user sees."""

import os
import pty
import re
import select
import termios
from pathlib import Path

import workload
from clusters import ENGINES, Cluster
from machines import Machine, ip, wait_for
from product import node_names
from program import Program, tasks_on
from registry import on, on_spark_only_in_full
from sandbox import CHECKOUT


def cached_files(node: Machine) -> list[Path]:
    return sorted(file for kind in ("worker", "mapper") for file in node.path("/tmp/omr-0").glob(f"{kind}-*"))


def run_on_both_nodes(cluster: Cluster) -> None:
    program = Program(cluster)
    program.enter_until_on(*cluster.nodes)
    program.finish()


@on(*ENGINES, "ssh", "openmpi5", "mpich", full=["spark3"])
def bare_nodes_share_the_work_and_cache_what_they_get(cluster: Cluster) -> None:
    for node in cluster.nodes:
        assert not node.path(workload.PROGRAM).exists()
        assert not node.path(CHECKOUT / "target/release").exists()
        assert not cached_files(node)

    program = Program(cluster)
    stats = program.enter_until_on(*cluster.nodes)
    assert stats["region"].endswith(workload.REGION), stats
    assert (stats["workers"], stats["retries"]) == (2, 0), stats
    assert stats["bytes_in"] > 0 and stats["bytes_out"] > 0, stats
    assert set(program.started_rows(*cluster.nodes)) == set(range(workload.ROWS))
    assert not program.started_rows(cluster.host)
    workers = [node.pids("omr-worker") for node in cluster.nodes]
    assert [len(pids) for pids in workers] == [1, 1], workers
    program.enter()
    assert [node.pids("omr-worker") for node in cluster.nodes] == workers, "workers must outlast an entry"
    program.finish()
    assert program.absences() == []
    cluster.wait_until_idle()

    def cache() -> dict[Path, int]:
        return {file: file.stat().st_ino for node in cluster.nodes for file in cached_files(node)}

    first = cache()
    for node in cluster.nodes:
        assert {file.name.split("-")[0] for file in cached_files(node)} == {"worker", "mapper"}, first
        assert node.path("/tmp/omr-0").stat().st_mode & 0o077 == 0, "the cache must be private"
    run_on_both_nodes(cluster)
    assert cache() == first, "the second program must use the cached files"


@on("mpi", full=["spark"])
def damaged_cache_is_replaced(cluster: Cluster) -> None:
    run_on_both_nodes(cluster)
    originals = {file: file.read_bytes() for node in cluster.nodes for file in cached_files(node)}
    assert originals
    for file, content in originals.items():
        file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    run_on_both_nodes(cluster)
    assert [file for file, content in originals.items() if file.read_bytes() != content] == []


# A standalone Spark cluster ignores the number of executors that is asked for.
@on("slurm", "mpi")
def workers_setting_caps_the_nodes(cluster: Cluster) -> None:
    program = Program(cluster, OMR_WORKERS="1")
    names = {name for _ in range(4) for name in node_names(program.enter())}
    assert len(names) == 1, names
    program.finish()


@on_spark_only_in_full
def faster_node_takes_more_tasks(cluster: Cluster) -> None:
    slow, fast = cluster.nodes
    program = Program(cluster)
    program.enter_until_on(slow, fast)
    workload.order("slow", slow)
    stats = program.enter(pause=0.1)
    assert program.started_rows(slow)
    assert tasks_on(fast, stats) > tasks_on(slow, stats), stats
    program.finish()


@on_spark_only_in_full
def address_and_ports_are_obeyed(cluster: Cluster) -> None:
    second_address = "10.77.0.2"
    ip(f"address add {second_address}/24 dev eth0", prefix=cluster.host.prefix())
    # The lower port of the range is in use.
    cluster.host.daemon("occupant", "python3", "-m", "http.server", "7700", "--directory", "/var/tmp")
    wait_for("the occupant", lambda: 7700 in cluster.host.ports())
    program = Program(cluster, OMR_ADDRESS=second_address, OMR_PORTS="7700-7701")
    program.enter_until_on(*cluster.nodes)
    assert {local for local, _ in cluster.host.sockets("listening")} == {f"{second_address}:7701"}
    for node in cluster.nodes:
        to_host = {remote for _, remote in node.sockets("established") if not re.search(r"10\.77\.0\.1[12]", remote)}
        assert to_host == {f"{second_address}:7701"}
        assert {local.rpartition(":")[2] for local, _ in node.sockets("listening")} == {"7700"}
    program.finish()


@on("slurm")
def nodes_take_the_fastest_network(cluster: Cluster) -> None:
    """The second network is Ethernet too. Only what the host reads of its speed is made up."""
    for number, machine in enumerate([cluster.host, *cluster.nodes], 1):
        commands = (
            "link add ib0 link eth0 type macvlan",
            f"address add 10.79.0.{number}/24 dev ib0",
            "link set ib0 up",
        )
        ip(*commands, prefix=machine.prefix())
    cluster.host.output("mount", "-t", "tmpfs", "none", "/sys/class/net")
    for interface, speed in (("eth0", "1000"), ("ib0", "100000")):
        cluster.host.path(f"/sys/class/net/{interface}").mkdir()
        cluster.host.path(f"/sys/class/net/{interface}/speed").write_text(speed)
    program = Program(cluster)
    program.enter_until_on(*cluster.nodes)
    peers = {"10.79.0.2", "10.79.0.3", *(node.address for node in cluster.nodes)}
    for node in cluster.nodes:
        assert node.remote_addresses() - peers == {"10.79.0.1"}
    program.finish()


@on_spark_only_in_full
def long_region_shows_progress_on_a_terminal(cluster: Cluster) -> None:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    shown = bytearray()

    def shows(*patterns: bytes) -> bool:
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 1 << 16))
        return all(re.search(pattern, shown) for pattern in patterns)

    program = Program(cluster, terminal, TERM="xterm")
    workload.order(f"hold-{workload.ROWS - 1}", *cluster.nodes)
    program.begin()
    wanted = (rb"tasks", rb"2 nodes|nodes\W+2", rb"retries", rb"left")
    wait_for("progress", lambda: shows(*wanted), detail=lambda: shown[-500:])
    workload.lift(f"hold-{workload.ROWS - 1}", *cluster.nodes)
    program.end()
    program.finish()
