"""The tutorial's commands, in order. What it shows of their output must appear, where `…` stands for anything."""

import json
import re
import shutil

from clusters import Cluster
from product import BIN, node_names
from registry import on
from sandbox import CHECKOUT, STATE

CLUSTER_HEADING = "## Go to the cluster"
# Slurm runs the program on a node, which must see it.
FOLDER = STATE / "examples"


def follow(cluster: Cluster, text: str, env: dict[str, str]) -> None:
    output = ""
    for kind, block in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", text):
        if kind == "sh":
            script = f"cd {FOLDER}; PATH={BIN}:$PATH\n{block}"
            output = cluster.client.output("bash", "-e", "-c", script, env=env, seconds=cluster.patience)
        for line in block.splitlines() if kind == "text" else []:
            assert re.search("(?m)^" + ".*".join(map(re.escape, line.split("…"))), output), (line, output)


@on("slurm-login", "ssh", full=["mpi", "spark", "hadoop", "slurm+gateway"])
def tutorial_works_as_written(cluster: Cluster) -> None:
    shutil.copytree(CHECKOUT / "docs/examples", FOLDER)
    FOLDER.chmod(0o777)
    laptop, rest = (CHECKOUT / "docs/tutorial.md").read_text().split(CLUSTER_HEADING)
    follow(cluster, laptop, {name: value for name, value in cluster.client_env.items() if not name.startswith("OMR_")})
    follow(cluster, rest, cluster.client_env | ({"OMR_WORKERS": "2"} if cluster.store else {}))

    stats = json.loads((FOLDER / "cluster.jsonl").read_text())
    assert stats["engine"] == cluster.engine
    assert set(node_names(stats)) <= {node.name for node in cluster.nodes}
    assert {machine["name"] for machine in stats["machines"]} == set(stats["nodes"])
    assert sum(span["tasks"][1] - span["tasks"][0] for span in stats["spans"] if not span["lost"]) == stats["tasks"]
    assert all(name in (FOLDER / "cluster.html").read_text() for name in stats["nodes"])
