"""A real Spark, Slurm, MPI, SSH or Hadoop cluster on the sandbox's machines, with a store and a gateway if wanted."""

import os
import sys
import time
from dataclasses import dataclass

import gateway
import hadoop
import sandbox
import ssh
from machines import (
    BASE_ENV,
    HANG_SECONDS,
    HOME,
    INSTALLED,
    JVM,
    LOGS,
    Machine,
    make_switch,
    proc_text,
    require,
    wait_for,
)
from sandbox import CHECKOUT, STATE
from stores import STORES, Hdfs


@dataclass(frozen=True)
class Setup:
    engine: str
    store: str | None = None
    gateway: bool = False

    @staticmethod
    def parse(text: str) -> "Setup":
        """From ENGINE[+STORE][+gateway]."""
        engine, *extras = text.split("+")
        assert engine in KINDS and set(extras) <= {*STORES, "gateway"}, text
        return Setup(engine, next((extra for extra in extras if extra in STORES), None), "gateway" in extras)


class Cluster:
    """A host, two nodes, and a spare node that is not yet a member.

    Programs run on `client` with `client_env`. That is the host with `env`, or a laptop whose gateway is the host.
    """

    engine: str
    launcher: str
    tools: tuple[str, ...] = ()
    own_stores: tuple[str, ...] = ()

    def __init__(self, setup: Setup, private_tmp: bool):
        require("ip", "ss", "nsenter", *self.tools)
        make_switch()
        self.setup = setup
        self.env = {**BASE_ENV, "OMR_ENGINE": self.engine}
        kinds = [kind for kind in (setup.store, *self.own_stores) if kind] or (["s3"] if setup.gateway else [])
        self.stores = {kind: STORES[kind]() for kind in dict.fromkeys(kinds)}
        self.store = self.stores[kinds[0]] if kinds else None
        self.configure()
        self.host = Machine("host") if setup.gateway else Machine("host", True, private_tmp)
        self.client = Machine("laptop", True, private_tmp) if setup.gateway else self.host
        self.nodes = [Machine("node1"), Machine("node2")]
        self.spare = Machine("node3")
        self.machines = [self.host, *self.nodes, self.spare, *([self.client] if setup.gateway else [])]
        self.server = Machine("store") if kinds else None

        for store in self.stores.values():
            store.start(self.server)
        began = time.monotonic()
        self.start()
        # A job starts processes like the cluster's own, so a slow or busy machine delays both alike.
        self.job_start_limit = round(3 * (time.monotonic() - began))
        # A staged entry starts a job, and with it several JVMs.
        is_staged = setup.gateway or self.engine == "hadoop"
        self.patience = max(HANG_SECONDS * (4 if is_staged else 1), 2 * self.job_start_limit)
        for store in self.stores.values():
            store.wait_until_ready(self.server)
        if setup.gateway:
            self._client_env = {**BASE_ENV, "OMR_ENGINE": self.engine}
            self._client_env |= gateway.start(self.client, self.host, self.env, self.server, self.store.ports)
        else:
            self._client_env = self.env
        self._idle = {pid for machine in self.machines for pid in machine.pids()}

    @property
    def client_env(self) -> dict[str, str]:
        timeout = {"OMR_CLUSTER_TIMEOUT": str(self.patience // 2)}
        return {**timeout, **(self.store.env if self.store else {}), **self._client_env}

    def configure(self) -> None:
        """Writes the files that all machines share, and adds to `env` what a user's shell would have."""

    def start(self) -> None:
        for node in self.nodes:
            self.boot(node)

    def boot(self, node: Machine) -> None:
        """Starts a node's daemon, at first or after a crash."""
        raise NotImplementedError

    def join(self) -> None:
        """Makes the spare node a member."""
        self.boot(self.spare)

    def launchers(self, node: Machine) -> list[int]:
        """The engine's processes that keep OpenMR's process on a node running."""
        return [pid for pid in self.host.pids(self.launcher) if node.name in proc_text(pid, "cmdline")]

    def wait_until_idle(self) -> None:
        """Waits until only the processes remain that the cluster started with."""

        def others() -> list[str]:
            pids = [(machine, pid) for machine in self.machines for pid in machine.pids()]
            return [machine.describe(pid) for machine, pid in pids if pid not in self._idle]

        wait_for("the cluster to be idle", lambda: not others(), detail=others, seconds=self.patience)


class Ssh(Cluster):
    engine = "ssh"
    launcher = "ssh"
    hostfile = STATE / "hostfile"
    known_hosts = STATE / "known_hosts"

    def configure(self) -> None:
        ssh.configure()
        self.known_hosts.write_text(f"* {ssh.host_key()}")
        self.hostfile.write_text("node1\nnode2\n")
        self.env["OMR_HOSTFILE"] = str(self.hostfile)

    def start(self) -> None:
        self.ssh_config = self.host.path(HOME / ".ssh/config")
        self.ssh_config.parent.mkdir()
        self.ssh_config.write_text(ssh.client_settings(self.known_hosts) + "LogLevel ERROR\n")
        super().start()

    def boot(self, node: Machine) -> None:
        ssh.serve(node)

    def join(self) -> None:
        super().join()
        with self.hostfile.open("a") as file:
            file.write("node3\n")


class Mpi(Ssh):
    """Debian's Open MPI 4."""

    engine = "mpi"
    launcher = "mpirun"
    tools = ("mpirun",)

    def configure(self) -> None:
        super().configure()
        self.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


class OpenMpi5(Mpi):
    home = CHECKOUT / "target/openmpi-5"
    launcher = "prterun"

    def configure(self) -> None:
        super().configure()
        require(self.home / "bin/mpirun")
        INSTALLED.append(self.home)
        self.env["PATH"] = f"{self.home}/bin:{BASE_ENV['PATH']}"


class Mpich(OpenMpi5):
    home = CHECKOUT / "target/mpich"
    launcher = "mpirun"


SLURM_CONF = f"""\
ClusterName=test
SlurmctldHost=host
SlurmUser=root
AuthInfo=socket={STATE}/munge.socket
StateSaveLocation=/var/tmp
SlurmdSpoolDir=/var/tmp/slurmd
SlurmctldPidFile=/var/tmp/slurmctld.pid
SlurmdPidFile=/var/tmp/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
"""


class Slurm(Cluster):
    """Programs run in one allocation with a CPU of each node. The other CPU is free for a batch job.

    Behind a gateway there is no allocation.
    """

    engine = "slurm"
    launcher = "srun"
    tools = ("munged", "slurmctld", "slurmd", "salloc")
    site_conf = "NodeName=node[1-2] CPUs=2\nPartitionName=all Nodes=ALL Default=YES State=UP\n"

    def configure(self) -> None:
        (STATE / "slurm.conf").write_text(SLURM_CONF + self.site_conf)
        (STATE / "munge.key").touch(mode=0o600)
        (STATE / "munge.key").write_bytes(os.urandom(128))
        self.env["SLURM_CONF"] = str(STATE / "slurm.conf")
        self.login_env = dict(self.env)

    def start(self) -> None:
        files = [f"--{name}-file={STATE}/munge.{name}" for name in ("key", "pid", "seed")]
        self.host.daemon("munged", "munged", "--foreground", "--force", f"--socket={STATE}/munge.socket", *files)
        wait_for("munged", (STATE / "munge.socket").exists)
        self.host.daemon("slurmctld", "slurmctld", "-D", env=self.login_env)
        wait_for("slurmctld", lambda: 6817 in self.host.ports())
        super().start()
        if self.setup.gateway:
            self._wait_for_idle_nodes()
        else:
            self._allocate()

    def _wait_for_idle_nodes(self) -> None:
        states = ("sinfo", "--noheader", "--Node", "--format=%t")
        wait_for("idle nodes", lambda: set(self.host.output(*states, env=self.env).split()) == {"idle"})

    def _allocate(self) -> None:
        script = "env -0 >/var/tmp/partial && mv /var/tmp/partial /var/tmp/allocation && exec sleep infinity"
        self.host.daemon("salloc", "salloc", "--no-kill", "--nodes=2", "sh", "-c", script, env=self.login_env)
        saved = self.host.path("/var/tmp/allocation")
        wait_for("the allocation", saved.exists)
        self.env |= dict(line.split("=", 1) for line in saved.read_text().split("\0") if line.startswith("SLURM"))

    def boot(self, node: Machine) -> None:
        node.daemon("slurmd", "slurmd", "-D", env=self.login_env)
        wait_for(f"slurmd on {node.name}", lambda: 6818 in node.ports())


class SlurmLogin(Slurm):
    """The host is a login node, with no allocation. There are three nodes with two GPUs each, which are only names.

    Jobs in the partition `urgent` pre-empt the others. Every machine sees `home`.
    """

    home = STATE / "home"
    site_conf = (
        "GresTypes=gpu\nPreemptType=preempt/partition_prio\nPreemptMode=CANCEL\nKillWait=2\n"
        "SchedulerParameters=bf_interval=1\nNodeName=node[1-3] CPUs=2 Gres=gpu:2\n"
        "PartitionName=all Nodes=ALL Default=YES State=UP\nPartitionName=urgent Nodes=ALL PriorityTier=2 State=UP\n"
    )

    def configure(self) -> None:
        super().configure()
        (STATE / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        self.home.mkdir()
        self.env["HOME"] = str(self.home)
        del self.env["OMR_ENGINE"]

    def _allocate(self) -> None:
        self.nodes.append(self.spare)
        self.boot(self.spare)
        self._wait_for_idle_nodes()

    def jobs(self, *options: str) -> list[str]:
        """The node of each job in the queue, or why it has none."""
        return self.host.output("squeue", "--noheader", "--format=%R", *options, env=self.env).splitlines()


class Spark(Cluster):
    engine = "spark"
    launcher = "spark-submit"
    tools = ("java", str(CHECKOUT / "target/spark/home/bin/spark-class"))
    home = STATE / "spark"
    events = LOGS / "spark-events"
    master = "spark://host:7077"
    worker_memory = "512m"
    installed = CHECKOUT / "target/spark/home"

    def configure(self) -> None:
        conf = STATE / "spark-conf"
        for folder in (self.events, conf):
            folder.mkdir()
        sandbox.share(self.installed, self.home.name)
        (conf / "spark-defaults.conf").write_text(
            f"spark.driver.memory 512m\nspark.executor.memory 512m\n"
            f"spark.driver.extraJavaOptions {JVM}\nspark.executor.extraJavaOptions {JVM}\n"
            f"spark.eventLog.enabled true\nspark.eventLog.dir {self.events}\n"
            "spark.eventLog.compress false\nspark.eventLog.rolling.enabled false\n"
            + (f"spark.master {self.master}\n" if self.setup.gateway else "")
        )
        self.env |= {
            "SPARK_HOME": str(self.home),
            "SPARK_CONF_DIR": str(conf),
            "PATH": f"{self.home}/bin:{BASE_ENV['PATH']}",
            "OMR_SPARK_MASTER": self.master,
        }

    def _daemon(self, machine: Machine, kind: str, *arguments: str) -> None:
        env = {name: value for name, value in self.env.items() if not name.startswith("OMR_")}
        env |= {"SPARK_DAEMON_MEMORY": "256m", "SPARK_DAEMON_JAVA_OPTS": JVM, "SPARK_LOCAL_HOSTNAME": machine.name}
        main = f"org.apache.spark.deploy.{kind}.{kind.title()}"
        machine.daemon(kind, "spark-class", main, "--host", machine.name, *arguments, env=env)

    def start(self) -> None:
        self._daemon(self.host, "master")
        wait_for("Spark's master", lambda: 7077 in self.host.ports())
        super().start()
        log = LOGS / "host-master.log"
        wait_for("Spark's workers", lambda: log.read_text().count("Registering worker") >= len(self.nodes))

    def boot(self, node: Machine) -> None:
        folder = LOGS / f"{node.name}-executors"
        size = ("--cores", "1", "--memory", self.worker_memory)
        self._daemon(node, "worker", *size, "--work-dir", str(folder), self.master)

    def launchers(self, node: Machine) -> list[int]:
        return [pid for pid in node.pids("java") if "ExecutorBackend" in proc_text(pid, "cmdline")]


class Spark3(Spark):
    installed = CHECKOUT / "target/spark-3/home"
    tools = ("java", str(installed / "bin/spark-class"))


class Hadoop(Cluster):
    """YARN, with its ResourceManager on the host. HDFS is on the store's machine."""

    engine = "hadoop"
    own_stores = (Hdfs.kind,)

    def configure(self) -> None:
        self.env |= hadoop.ENV

    def start(self) -> None:
        hadoop.daemon(self.host, "yarn.server.resourcemanager.ResourceManager")
        super().start()
        log = LOGS / "host-resourcemanager.log"
        self.host.wait_for("YARN's nodes", lambda: log.read_text().count("Added node ") >= len(self.nodes))

    def boot(self, node: Machine) -> None:
        hadoop.daemon(node, "yarn.server.nodemanager.NodeManager")

    def launchers(self, node: Machine) -> list[int]:
        return [pid for pid in node.pids("java") if "YarnChild" in proc_text(pid, "cmdline")]


class SparkOnYarn(Hadoop):
    engine = "spark"
    tools = Spark.tools
    installed = Spark.installed

    def configure(self) -> None:
        super().configure()
        home = sandbox.share(self.installed, "spark")
        conf = STATE / "spark-conf"
        conf.mkdir()
        settings = {
            "master": "yarn",
            "yarn.jars": f"local:{home}/jars/*",
            "yarn.am.memory": "256m",
            "yarn.am.memoryOverhead": "256m",
            "yarn.am.extraJavaOptions": hadoop.SMALL_ADDRESS_SPACE,
            "executor.instances": 2,
            "executor.memory": "512m",
            "executor.memoryOverhead": "512m",
            "executor.extraJavaOptions": hadoop.SMALL_ADDRESS_SPACE,
            "driver.extraJavaOptions": JVM,
        }
        (conf / "spark-defaults.conf").write_text("".join(f"spark.{key} {value}\n" for key, value in settings.items()))
        self.env |= {"SPARK_HOME": str(home), "SPARK_CONF_DIR": str(conf)}


class Spark3OnYarn(SparkOnYarn):
    tools = Spark3.tools
    installed = Spark3.installed


class Processes(Cluster):
    """Workers on the host alone, for what needs a store but no cluster."""

    engine = "processes"

    def boot(self, node: Machine) -> None:
        pass


# The engines whose nodes connect to the program.
ENGINES = {kind.engine: kind for kind in (Spark, Slurm, Mpi)}
KINDS = {
    **ENGINES,
    **{kind.engine: kind for kind in (Ssh, Hadoop, Processes)},
    "openmpi5": OpenMpi5,
    "mpich": Mpich,
    "slurm-login": SlurmLogin,
    "spark3": Spark3,
    "spark-yarn": SparkOnYarn,
    "spark3-yarn": Spark3OnYarn,
}
GATEWAY_ENGINES = (Hadoop.engine, Spark.engine, Slurm.engine)


def start(setup: Setup, private_tmp: bool = True) -> Cluster:
    """Moves this process into a sandbox, and starts a cluster there that lasts as long as the process."""
    sandbox.enter()
    try:
        return KINDS[setup.engine](setup, private_tmp)
    except AssertionError as error:
        sys.exit(f"The {setup.engine} cluster did not start: {error}\n{log_tails()}")


def log_tails() -> str:
    return "\n".join(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}" for log in sorted(LOGS.glob("*.log")))
