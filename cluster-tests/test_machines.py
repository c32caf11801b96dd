"""The faults that the other tests rely on do strike."""

from clusters import Cluster
from registry import on


@on("mpi")
def crash_ends_a_daemon_that_has_just_started(cluster: Cluster) -> None:
    for _ in range(50):
        cluster.spare.daemon("sleeper", "sleep", "infinity")
        assert cluster.spare.pids()
        cluster.spare.crash()
        assert not cluster.spare.pids()
