"""A batch job, where the program itself runs on the first node of its allocation."""

import json

import workload
from clusters import Slurm
from machines import LOGS, wait_for
from product import node_names, wait_until_gone
from registry import on


@on("slurm")
def batch_job_uses_its_whole_allocation(cluster: Slurm) -> None:
    first = cluster.nodes[0]
    workload.install(workload.PROGRAM.read_bytes(), first.path("/tmp/workload"))
    output, errors, stats = (LOGS / f"batch-{name}.log" for name in ("stdout", "stderr", "stats"))
    workload.order("hold", *cluster.nodes)
    cluster.host.output(
        *("sbatch", "--nodes=2", f"--output={output}", f"--error={errors}"),
        "--wrap=yes 20000 | head -n 3 | /tmp/workload; echo status $?",
        env={**cluster.login_env, "OMR_STRICT": "1", "OMR_STATS": str(stats), "OMR_LOG": str(LOGS / "batch.log")},
    )
    wait_for("tasks on both nodes", lambda: all(workload.started_rows(node, 0) for node in cluster.nodes))
    workload.lift("hold", *cluster.nodes)
    wait_for("the job to end", lambda: "status" in output.read_text())

    assert output.read_text() == workload.expected_output(cluster.host, 3) + "status 0\n"
    assert errors.read_text() == ""
    entries = [json.loads(line) for line in stats.read_text().splitlines()]
    assert [entry["engine"] for entry in entries] == ["slurm"] * 3
    assert {name for entry in entries for name in node_names(entry)} == {"node1", "node2"}
    wait_until_gone(cluster)
    cluster.wait_until_idle()
