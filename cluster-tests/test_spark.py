"""What a user of Spark expects to see and to set."""

import re
from pathlib import Path

import spark_ui
import workload
from clusters import Cluster, Spark
from machines import LOGS
from program import Program, tasks_on
from registry import on


@on("spark")
def entries_are_named_jobs_of_one_application(cluster: Spark) -> None:
    program = Program(cluster, OMR_RESIDENT="0")
    program.enter_until_on(*cluster.nodes)
    stats = program.enter()
    assert all(re.fullmatch(r"node[12] \(executor \d+\)", node) for node in stats["nodes"]), stats

    def finished_jobs() -> list[dict]:
        jobs = spark_ui.api(cluster, "jobs?status=succeeded")
        return [job for job in jobs if job.get("description", "").endswith(workload.REGION)]

    program.wait_for("a named job for each entry", lambda: len(finished_jobs()) >= program.entries)
    assert len(finished_jobs()) == program.entries
    executors = [executor for executor in spark_ui.api(cluster, "executors") if executor["id"] != "driver"]
    assert [executor["completedTasks"] > 0 for executor in executors] == [True, True], executors
    program.finish()
    cluster.wait_until_idle()
    state = spark_ui.master_state(cluster)
    assert state["activeapps"] == []
    assert [application["state"] for application in state["completedapps"]] == ["FINISHED"]


@on("spark", full=["spark3", "spark-yarn", "spark3-yarn"])
def dynamic_allocation_starts_from_no_executor(cluster: Spark) -> None:
    dynamic = {"enabled": "true", "shuffleTracking.enabled": "true", "maxExecutors": "2"}
    options = " ".join(f"--conf spark.dynamicAllocation.{key}={value}" for key, value in dynamic.items())
    program = Program(
        cluster, OMR_STRICT="", OMR_WORKERS="", OMR_SPARK_ARGS=f"{options} --conf spark.executor.instances=0"
    )

    def has_left_the_host() -> bool:
        stats = program.enter(pause=0.3)
        return any(tasks_on(node, stats) for node in cluster.nodes)

    program.wait_for("an entry on an executor", has_left_the_host)
    program.finish(fell_back=True)
    assert program.stderr() == ""


@on(full=["spark-yarn", "spark3-yarn"])
def executors_stay_within_yarns_memory_checks(cluster: Cluster) -> None:
    program = Program(cluster)
    for _ in range(3):
        assert program.enter(pause=0.1)["retries"] == 0
    program.finish()
    assert not any("running beyond" in log.read_text() for log in LOGS.glob("*nodemanager.log"))


@on("spark")
def defaults_file_and_arguments_are_respected(cluster: Spark) -> None:
    with Path(cluster.env["SPARK_CONF_DIR"], "spark-defaults.conf").open("a") as defaults:
        defaults.write(f"spark.master {cluster.master}\nspark.task.maxFailures 7\n")
    # Without SPARK_HOME, spark-submit is found on the PATH.
    program = Program(cluster, SPARK_HOME="", OMR_SPARK_MASTER="", OMR_SPARK_ARGS="--conf spark.test.colour=green")
    program.enter_until_on(*cluster.nodes)
    properties = dict(spark_ui.api(cluster, "environment")["sparkProperties"])
    wanted = {"spark.master": cluster.master, "spark.task.maxFailures": "7", "spark.test.colour": "green"}
    assert {name: properties.get(name) for name in wanted} == wanted
    program.finish()
