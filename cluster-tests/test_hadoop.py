"""An entry is a job that YARN runs, retries and watches."""

import re
import signal
import time

import workload
import yarn
from clusters import Cluster
from machines import send
from program import REACHABLE, Program
from registry import on

TASK_TIMEOUT = 30


def check_jobs(program: Program) -> list[dict]:
    """Each entry must have been one job, with a map task for each worker and a reduce task."""
    jobs = yarn.applications()
    assert len(jobs) == program.entries, jobs
    for job in jobs:
        assert job["name"].endswith(workload.REGION) and job["applicationType"] == "MAPREDUCE", job
        summary = yarn.summary(program.cluster, job)
        assert [summary[field] for field in ("status", "succededMaps", "succeededReduces")] == ["SUCCEEDED", "2", "1"]
    return jobs


@on("hadoop")
def job_outlasts_the_task_timeout_and_a_killed_map_task(cluster: Cluster) -> None:
    options = {
        "mapreduce.task.timeout": str(TASK_TIMEOUT * 1000),
        "mapreduce.task.timeout.check-interval-ms": "1000",
        "mapreduce.map.speculative": "false",
    }
    arguments = " ".join(f"-D {name}={value}" for name, value in options.items())
    program = Program(cluster, **REACHABLE, OMR_HADOOP_ARGS=arguments)
    node = program.begin_held_anywhere()
    workers = set(node.pids("omr-worker"))
    time.sleep(1.5 * TASK_TIMEOUT)
    assert workers and workers <= set(node.pids("omr-worker")), "a quiet task was killed"

    containers = cluster.launchers(node)
    assert containers
    send(containers, signal.SIGKILL)
    program.wait_for("YARN to notice", lambda: "Exit code is 137" in yarn.masters_log(yarn.applications()[0]))
    workload.lift("hold", *cluster.nodes)
    program.end()
    assert len(program.started_rows(*cluster.nodes)) > workload.ROWS, "no iteration ran again"
    assert not program.started_rows(cluster.host)
    program.finish()

    (job,) = check_jobs(program)
    assert re.search(r"Task succeeded with attempt attempt_\w+_m_\d+_1\b", yarn.masters_log(job))
    assert "Timed out" not in yarn.masters_log(job)
    assert options.items() <= yarn.settings(cluster, job).items()
    cluster.wait_until_idle()
    hdfs = cluster.stores["hdfs"]
    assert hdfs.names("staging") == hdfs.names(hdfs.home) == []
    assert program.stats()[0]["retries"] > 0, "the statistics missed the retry"


@on(full=["hadoop", "hadoop+s3"])
def killed_worker_is_retried_in_a_later_job(cluster: Cluster) -> None:
    program = Program(cluster, **REACHABLE)
    program.enter()
    node = program.begin_held_anywhere()
    send(node.pids("omr-worker"), signal.SIGKILL)
    workload.lift("hold", *cluster.nodes)
    program.end()
    assert len(program.started_rows(*cluster.nodes)) > workload.ROWS, "no iteration ran again"
    program.finish()
    check_jobs(program)
