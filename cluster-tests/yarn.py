"""What YARN itself recorded of the sandbox's jobs."""

import json
from xml.etree import ElementTree

import hadoop
import web
from clusters import Cluster
from machines import LOGS, wait_for


def applications() -> list[dict]:
    """In the order of submission."""
    found = json.loads(web.request(f"http://host:{hadoop.YARN_WEB}/ws/v1/cluster/apps"))["apps"] or {}
    return sorted(found.get("app", []), key=lambda application: application["id"])


def _history(cluster: Cluster, application: dict, ending: str) -> bytes:
    hdfs = cluster.stores["hdfs"]
    name = f"{hadoop.HISTORY}/root/{application['id'].replace('application', 'job')}{ending}"
    wait_for(name, lambda: name in hdfs.names(hadoop.HISTORY))
    return hdfs.read(name)


def summary(cluster: Cluster, application: dict) -> dict[str, str]:
    # The text's length comes first.
    fields = _history(cluster, application, ".summary")[2:].decode().split(",")
    return dict(field.split("=", 1) for field in fields if "=" in field)


def settings(cluster: Cluster, application: dict) -> dict[str, str]:
    properties = ElementTree.fromstring(_history(cluster, application, "_conf.xml"))
    return {entry.findtext("name"): entry.findtext("value") for entry in properties}


def masters_log(application: dict) -> str:
    (log,) = (LOGS / "containers" / application["id"]).glob("*_000001/syslog")
    return log.read_text(errors="replace")
