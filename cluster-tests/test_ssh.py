"""Workstations that have only `ssh`, and the jobs of schedulers whose launchers work like it."""

import re
import signal

import product
import workload
from clusters import Ssh
from machines import BASE_ENV, ip, send
from product import BIN, Run, node_names
from program import Program, tasks_on
from registry import on
from sandbox import STATE

ODD_ARGUMENTS = ["two words", "it's", 'a "quote"', "$HOME", "`id`", "a\\b", "", "-x", "--", "two\nlines", ":"]


@on("ssh")
def names_and_logins_come_from_the_users_configuration(cluster: Ssh) -> None:
    """A terminal or a command that the user has set for logging in must not get in the way."""
    with cluster.ssh_config.open("a") as config:
        config.write("Host bench\nHostName node2\nRequestTTY force\nRemoteCommand top\n")
    program = Program(cluster, OMR_HOSTFILE="", OMR_HOSTS="bench")
    assert node_names(program.enter()) == ["bench"]
    assert program.started_rows(cluster.nodes[1])
    program.finish()
    cluster.wait_until_idle()


@on("ssh")
def host_behind_a_firewall_is_reached_through_ssh(cluster: Ssh) -> None:
    ip("rule add ipproto tcp sport 7700 blackhole", prefix=cluster.host.prefix())
    program = Program(cluster, OMR_PORTS="7700")
    program.enter_until_on(*cluster.nodes)
    remotes = {remote for node in cluster.nodes for remote in node.remote_addresses()}
    assert remotes <= {node.address for node in cluster.nodes}, remotes
    with program.in_mid_entry():
        send(cluster.nodes[0].pids("omr-worker"), signal.SIGKILL)
    assert program.end()["retries"] > 0
    program.enter_until_on(*cluster.nodes)
    program.finish()
    cluster.wait_until_idle()
    assert not [socket for node in cluster.nodes for socket in node.path("/tmp").glob("omr-tunnel-*")]


@on("ssh")
def omr_run_takes_hosts_and_sizes_the_team(cluster: Ssh) -> None:
    program = product.build(product.PROGRAMS / "team.c")
    command = [BIN / "omr", "run", "--hosts", "node1,node2", "--", program, *ODD_ARGUMENTS]
    run = Run(cluster, command, OMR_ENGINE="", OMR_HOSTFILE="")
    assert run.status() == 7
    cores = 2 * int(cluster.host.output("nproc"))
    assert run.stdout() == "".join(f"[{word}]\n" for word in ODD_ARGUMENTS) + f"a team of {cores}\n"
    assert re.search(rf"OMP_NUM_THREADS={cores}, .*team\.c:\d+", run.stderr()), run.stderr()
    assert re.search(r"team\.c:\d+: 1 entry on workers", run.stderr()), run.stderr()
    (stats,) = run.stats()
    assert (stats["engine"], sum(stats["task_counts"])) == ("ssh", cores) and "host" not in stats["nodes"], stats


@on("ssh")
def omr_run_uses_a_job_of_another_scheduler(cluster: Ssh) -> None:
    """An imitation: the variables and files are as documented, and the schedulers' launchers are scripts around `ssh`."""
    launchers, listed = STATE / "launchers", STATE / "nodes"
    launchers.mkdir()
    for name, first in (("blaunch", ""), ("qrsh", '[ "$1" = -inherit ] && shift &&')):
        (launchers / name).write_text(f'#!/bin/sh\n{first} echo "$1" >>{launchers}/{name}.log && exec ssh "$@"\n')
        (launchers / name).chmod(0o755)
    for scheduler, variables, lines in (
        ("LSF", {"LSB_MCPU_HOSTS": "node1 1 node2 3"}, ""),
        ("Grid Engine", {"PE_HOSTFILE": str(listed)}, "node1 1 all.q@node1 UNDEFINED\nnode2 3 all.q@node2 UNDEFINED\n"),
        ("PBS", {"PBS_NODEFILE": str(listed)}, "node1\nnode2\nnode2\nnode2\n"),
    ):
        listed.write_text(lines)
        settings = {"OMR_ENGINE": "", "OMR_HOSTFILE": "", "PATH": f"{launchers}:{BASE_ENV['PATH']}", **variables}
        program = Program(cluster, command=[BIN / "omr", "run", "--", workload.PROGRAM], **settings)
        stats = program.enter_until_on(*cluster.nodes)
        assert {machine["name"]: machine["slots"] for machine in stats["machines"]} == {"node1": 1, "node2": 3}
        assert sum(tasks_on(node, stats) for node in cluster.nodes) == stats["tasks"]
        program.finish(fell_back=True)
        assert f"running on 2 nodes of this {scheduler} job" in program.stderr()
    for name in ("blaunch", "qrsh"):
        assert set((launchers / f"{name}.log").read_text().split()) == {"node1", "node2"}
