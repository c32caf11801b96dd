"""Clusters whose second node is an emulated aarch64, and hosts that work beside their cluster."""

import product
from clusters import Cluster
from machines import BASE_ENV
from product import Run, node_names
from program import Program, tasks_on
from registry import on
from sandbox import STATE

EMULATOR = """#!/bin/sh
[ "$(uname -m)" = aarch64 ] && exec qemu-aarch64 -L /usr/aarch64-linux-gnu "$@"
exec "$@"
"""


def make_second_node_arm(cluster: Cluster) -> dict[str, str]:
    """Returns the settings by which the nodes learn of the emulator."""
    uname, emulator = STATE / "uname", STATE / "emulator"
    for script, text in ((uname, "#!/bin/sh\necho aarch64\n"), (emulator, EMULATOR)):
        script.write_text(text)
        script.chmod(0o755)
    cluster.nodes[1].output("mount", "--bind", uname, "/usr/bin/uname")
    spark_options = cluster.client_env.get("OMR_SPARK_ARGS", "")
    return {
        "OMR_EMULATOR": str(emulator),
        "OMPI_MCA_mca_base_env_list": "OMR_EMULATOR",
        "OMR_SPARK_ARGS": f"{spark_options} --conf spark.executorEnv.OMR_EMULATOR={emulator}",
    }


@on("slurm", full=["mpi", "spark"])
def each_node_gets_its_own_kind_of_worker(cluster: Cluster) -> None:
    program = product.build(product.PROGRAMS / "series.c")
    run = Run(cluster, program, **make_second_node_arm(cluster))

    def ran_on_both() -> bool:
        entries = len(run.stats())
        run.process.stdin.write(b"\n")
        stats = run.wait_for("an entry", lambda: run.stats()[entries:])[0]
        return len(stats["variants"]) == 2 and "aarch64" in stats["variants"]

    run.wait_for("an entry on both kinds", ran_on_both)
    on_host = cluster.client.output("sh", "-c", f"yes | head -n {len(run.stats())} | {program}", env=BASE_ENV)
    assert run.succeed() == on_host


@on(full=["slurm", "mpi", "spark"])
def a_node_without_a_variant_is_left_out(cluster: Cluster) -> None:
    program = Program(cluster, **make_second_node_arm(cluster))
    program.wait_for("the warning", lambda: program.enter() and "left out" in program.stderr())
    for _ in range(3):
        stats = program.enter()
        assert tasks_on(cluster.nodes[0], stats) == stats["tasks"] and stats["retries"] == 0, stats
    program.finish(fell_back=True)
    assert [stats["fallback"] for stats in program.stats()] == [None] * program.entries


@on("slurm", full=["spark"])
def the_host_works_while_the_engine_starts_and_then_beside_it(cluster: Cluster) -> None:
    program = Program(cluster, OMR_STRICT="")
    assert program.enter(pause=0.001)["engine"] == "threads"
    assert not cluster.host.pids("omr-hub"), "a short program must not start the engine"
    program.wait_for("an entry on the host's worker and both nodes", lambda: program.enter(pause=0.2)["workers"] == 3)
    assert set(node_names(program.stats()[-1])) == {"host", "node1", "node2"}
    assert program.started_rows(cluster.host) and program.started_rows(*cluster.nodes)
    program.finish(fell_back=True)
    assert program.stderr() == ""
