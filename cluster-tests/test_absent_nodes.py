"""A node that does not join is named once, with the cause and the remedy."""

import re

from clusters import Cluster, Ssh
from machines import HOME
from product import BIN
from program import Program
from registry import on


@on("ssh", "mpi", "slurm", full=["openmpi5", "mpich"])
def node_that_refuses_is_named_once(cluster: Cluster) -> None:
    working, broken = cluster.nodes
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        broken.output("mount", "-o", "remount,noexec", folder)
    program = Program(cluster)
    program.enter_until_on(working)
    program.wait_for("the warning", program.absences)
    stats = program.enter()
    assert (stats["nodes_offered"], stats["nodes"]) == (2, [working.name]), stats
    program.finish()
    (absence,) = program.absences()
    assert re.fullmatch(r"warning: node2 did not join: .* programs can run from; set TMPDIR to one", absence), absence
    assert "1 of 2 nodes used" in cluster.host.output(BIN / "omr", "report", program.stats_file)


@on("ssh", full=["mpi", "slurm"])
def silent_node_is_named_when_the_program_ends_first(cluster: Cluster) -> None:
    working, silent = cluster.nodes
    silent.freeze()
    program = Program(cluster, OMR_NODE_TIMEOUT="600", OMR_LOG="")
    program.enter_until_on(working)
    assert program.absences() == []
    program.finish()
    (absence,) = program.absences()
    assert absence.startswith("note: node2 did not join: the program ended first"), absence
    # A scheduler may empty the temporary folders when the job ends.
    (log,) = cluster.host.path(HOME / ".local/state/omr/logs").iterdir()
    assert "on node1 has joined" in log.read_text()


@on("ssh")
def unknown_host_key_is_not_accepted(cluster: Ssh) -> None:
    known = cluster.known_hosts.read_text().replace("*", "node1")
    cluster.known_hosts.write_text(known)
    program = Program(cluster)
    program.enter_until_on(cluster.nodes[0])
    program.wait_for("the warning", program.absences)
    program.finish()
    (absence,) = program.absences()
    assert re.search("node2 did not join: Host key verification failed; .* accept the host key", absence), absence
    assert cluster.known_hosts.read_text() == known
