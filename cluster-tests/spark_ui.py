"""Reads the web pages of the sandbox's Spark cluster."""

import json

import web
from clusters import Cluster
from machines import Machine

APPLICATION, MASTER, WORKER = 4040, 8080, 8081


def page(machine: Machine, port: int, path: str) -> bytes:
    return web.request(f"http://{machine.address}:{port}{path}")


def master_state(cluster: Cluster) -> dict:
    return json.loads(page(cluster.host, MASTER, "/json/"))


def application_id(cluster: Cluster) -> str:
    (application,) = master_state(cluster)["activeapps"]
    return application["id"]


def api(cluster: Cluster, path: str):
    return json.loads(page(cluster.host, APPLICATION, f"/api/v1/applications/{application_id(cluster)}/{path}"))


def every_page(cluster: Cluster) -> dict[str, bytes]:
    """The pages that show settings, command lines, names and descriptions."""
    identifier = application_id(cluster)
    tabs = ["/jobs/", "/jobs/job/?id=0", "/stages/", "/stages/stage/?id=0&attempt=0", "/storage/", "/environment/"]
    tables = ["jobs", "stages?details=true", "allexecutors", "environment", "storage/rdd"]
    paths = [*tabs, *(f"/api/v1/applications/{identifier}/{table}" for table in tables)]
    addresses = [
        *((cluster.host, APPLICATION, path) for path in paths),
        *((cluster.host, MASTER, path) for path in ("/", "/json/", f"/app/?appId={identifier}")),
        *((node, WORKER, path) for node in cluster.nodes for path in ("/", "/json/")),
    ]
    return {f"{machine.name}:{port}{path}": page(machine, port, path) for machine, port, path in addresses}
