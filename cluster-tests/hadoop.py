"""Hadoop's settings and daemons, for a small cluster that starts and schedules quickly."""

import shutil
from pathlib import Path
from xml.sax.saxutils import escape

import sandbox
from machines import BASE_ENV, JVM, LOGS, Machine, require
from sandbox import CHECKOUT, STATE

HOME = STATE / "hadoop"
CONF = STATE / "hadoop-conf"
NAMENODE, NAMENODE_WEB, DATANODE, YARN_WEB = 8020, 9870, 9866, 8088
HISTORY = "/history"
# Verifying classes only slows a short JVM down.
OPTIONS = (
    f"{JVM} -Xmx256m -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Djava.net.preferIPv4Stack=true"
)
# YARN's check of virtual memory kills even a plain JVM in a container this small, unless it reserves less than usual.
SMALL_ADDRESS_SPACE = f"{JVM} -XX:CompressedClassSpaceSize=64m -XX:ReservedCodeCacheSize=32m -Xss512k"
CONTAINER_OPTIONS = f"{OPTIONS} {SMALL_ADDRESS_SPACE} --add-opens=java.base/java.lang=ALL-UNNAMED"
ENV = {
    "HADOOP_HOME": str(HOME),
    "HADOOP_CONF_DIR": str(CONF),
    "HADOOP_OPTS": OPTIONS,
    "PATH": f"{HOME}/bin:{BASE_ENV['PATH']}",
}
CONTAINER_MB = 1024

SITES = {
    "core-site": {
        "fs.defaultFS": f"hdfs://store:{NAMENODE}",
        "hadoop.tmp.dir": "/var/tmp/hadoop",
        # Daemons start side by side, and must not sleep long when another is not up yet.
        "ipc.client.connect.retry.interval": 200,
        "ipc.client.connect.max.retries": 100,
    },
    "hdfs-site": {
        "dfs.replication": 1,
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.http-address": f"store:{NAMENODE_WEB}",
        "dfs.namenode.safemode.extension": 0,
        "dfs.datanode.scan.period.hours": -1,
        "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 20,
    },
    "yarn-site": {
        "yarn.resourcemanager.hostname": "host",
        "yarn.resourcemanager.connect.retry-interval.ms": 200,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.scheduler.minimum-allocation-mb": CONTAINER_MB,
        "yarn.nodemanager.resource.memory-mb": 3 * CONTAINER_MB,
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.log-dirs": LOGS / "containers",
        "yarn.nodemanager.container-monitor.interval-ms": 500,
        "yarn.nodemanager.disk-health-checker.enable": "false",
    },
    "capacity-scheduler": {
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
        "yarn.scheduler.capacity.node-locality-delay": -1,
        # This spreads a job's tasks over the nodes.
        "yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled": "false",
    },
    "mapred-site": {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": f"{HOME}/share/hadoop/common/*,{CONF}",
        # There is no history server. Clients know it by an empty address, but an application master needs some name.
        "mapreduce.jobhistory.address": "${env.NM_HOST:-}",
        "mapreduce.jobhistory.intermediate-done-dir": HISTORY,
        "mapreduce.client.submit.file.replication": 1,
        "mapreduce.client.completion.pollinterval": 200,
        "mapreduce.client.progressmonitor.pollinterval": 200,
        "mapreduce.task.io.sort.mb": 8,
        "mapreduce.map.memory.mb": CONTAINER_MB,
        "mapreduce.reduce.memory.mb": CONTAINER_MB,
        "mapreduce.map.java.opts": CONTAINER_OPTIONS,
        "mapreduce.reduce.java.opts": CONTAINER_OPTIONS,
        "yarn.app.mapreduce.am.resource.mb": CONTAINER_MB,
        "yarn.app.mapreduce.am.command-opts": CONTAINER_OPTIONS,
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
    },
}

LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
"""


def configure() -> None:
    require("java", CHECKOUT / "target/hadoop/bin/hadoop")
    sandbox.share(CHECKOUT / "target/hadoop", HOME.name)
    # HDFS insists on the folders of its web pages, which Maven's jars lack.
    for pages in ("hdfs", "datanode", "static"):
        (CONF / "webapps" / pages).mkdir(parents=True)
    (CONF / "log4j.properties").write_text(LOG4J)
    for site, settings in SITES.items():
        rows = (
            f"<property><name>{key}</name><value>{escape(str(settings[key]))}</value></property>" for key in settings
        )
        (CONF / f"{site}.xml").write_text("\n".join(["<configuration>", *rows, "</configuration>\n"]))


def command(main: str, *arguments: str) -> tuple[str, ...]:
    return (f"{HOME}/bin/hadoop", f"org.apache.hadoop.{main}", *arguments)


def daemon(machine: Machine, main: str) -> None:
    # YARN starts containers with $JAVA_HOME/bin/java.
    java_home = Path(shutil.which("java", path=BASE_ENV["PATH"])).resolve().parents[1]
    env = {**BASE_ENV, **ENV, "JAVA_HOME": str(java_home)}
    machine.daemon(main.rpartition(".")[2].lower(), *command(main), env=env)
