"""`omr run` on a login node, and the kinds of allocation that sites have."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

import product
import workload
from clusters import SlurmLogin
from machines import LOGS, Machine, proc_text, wait_for
from product import BIN, Run, wait_until_gone
from program import Program, tasks_on
from registry import on
from test_ssh import ODD_ARGUMENTS


def shared(cluster: SlurmLogin, program: Path) -> Path:
    return Path(shutil.copy(program, cluster.home))


def omr_run(cluster: SlurmLogin, *options: str, **settings: str) -> Program:
    command = ["env", f"--chdir={cluster.home}", BIN / "omr", "run", *options, "--", shared(cluster, workload.PROGRAM)]
    return Program(cluster, command=command, **settings)


def occupy(cluster: SlurmLogin, node: Machine, partition: str = "all") -> None:
    options = (
        "--exclusive",
        f"--nodelist={node.name}",
        f"--partition={partition}",
        "--job-name=other",
        "--output=/dev/null",
    )
    cluster.host.output("sbatch", *options, "--wrap=sleep infinity", env=cluster.env)
    wait_for("the other job", lambda: node.name in cluster.jobs("--name=other"))


def vacate(cluster: SlurmLogin) -> None:
    cluster.host.output("scancel", "--name=other", env=cluster.env)


def check_nothing_is_left(cluster: SlurmLogin) -> None:
    wait_until_gone(cluster)
    wait_for("an empty queue", lambda: not cluster.jobs(), detail=cluster.jobs, seconds=30)
    cluster.wait_until_idle()


def finish(program: Program) -> None:
    assert not program.cluster.host.path("/tmp/trace").exists(), "a task ran on the login node"
    program.finish(fell_back=True)
    for stats in program.stats():
        assert (stats["engine"], stats["fallback"]) == ("slurm", None) and "host" not in stats["nodes"], stats
    check_nothing_is_left(program.cluster)


@on("slurm-login")
def program_gets_its_arguments_and_team_and_gives_its_status(cluster: SlurmLogin) -> None:
    program = shared(cluster, product.build(product.PROGRAMS / "team.c"))
    printed = "".join(f"[{word}]\n" for word in ODD_ARGUMENTS)
    start = ["env", f"--chdir={cluster.home}", BIN / "omr", "run", "--nodes", "3", "--time", "1h", "--comment", "a $b"]
    for options in ([], ["--wait", "--gpus=6"]):
        run = Run(cluster, [*start, *options, "--", program, *ODD_ARGUMENTS])
        assert (run.status(), run.stdout()) == (7, f"{printed}a team of 6\n")
        assert re.search(r"(?s)OMP_NUM_THREADS=6.* in all, .*1 entry on workers", run.stderr()), run.stderr()
        assert (run.stats()[0]["engine"], run.stats()[0]["nodes_offered"]) == ("slurm", 3)
        check_nothing_is_left(cluster)

    run = Run(cluster, [*start, "--dry-run", "--", program])
    assert run.status() == 0 and not run.stats() and not cluster.jobs()
    assert re.search(r"salloc .*--comment 'a \$b' '?--time=60'? '?--nodes=1", run.stdout()), run.stdout()
    run = Run(cluster, [*start, "--partition=none", "--", program])
    assert run.status() == 1 and "invalid partition" in run.stderr()


@on("slurm-login")
def one_job_that_is_waited_for_is_used_whole(cluster: SlurmLogin) -> None:
    for options in (["--nodes=3", "--wait"], ["--nodelist", "node[1-3]"]):
        program = omr_run(cluster, *options)
        program.enter_until_on(*cluster.nodes)
        assert cluster.jobs() == ["node[1-3]"]
        finish(program)
        cluster.host.path("/tmp/trace").unlink()


@on("slurm-login")
def worker_jobs_join_as_the_queue_lets_them_and_are_replaced(cluster: SlurmLogin) -> None:
    first, second, third = cluster.nodes
    occupy(cluster, third)
    program = omr_run(cluster, "--nodes=3", OMR_PROGRESS="1")
    program.enter_until_on(first, second)
    vacate(cluster)
    program.enter_until_on(*cluster.nodes)

    with program.in_mid_entry():
        program.wait_for("progress", lambda: re.search(r"workload.c:\d+: 0/48 tasks, 3 nodes", program.stderr()))
        occupy(cluster, second, "urgent")
    stats = program.end()
    assert stats["retries"] > 0 and not tasks_on(second, stats), stats
    vacate(cluster)
    program.enter_until_on(*cluster.nodes)
    finish(program)
    assert program.absences() == []
    assert "3 nodes used" in program.stderr()


@on(full=["slurm-login"])
def program_outlives_the_time_limit_of_its_worker_jobs(cluster: SlurmLogin) -> None:
    program = omr_run(cluster, "--nodes=3", "--time=20m", "--worker-time=1m")
    program.enter_until_on(*cluster.nodes)
    with program.in_mid_entry():
        wait_for("both jobs to reach their limit", lambda: len(cluster.jobs("--states=TIMEOUT")) >= 2, seconds=240)
    assert program.end()["retries"] > 0
    program.enter_until_on(*cluster.nodes)
    finish(program)


@on("slurm-login")
def no_job_outlasts_the_run(cluster: SlurmLogin) -> None:
    first, second, third = cluster.nodes
    occupy(cluster, third)

    def only_the_other_job_is_left() -> None:
        wait_until_gone(cluster)
        wait_for("the jobs to end", lambda: cluster.jobs() == [third.name], detail=cluster.jobs, seconds=30)

    program = omr_run(cluster, "--nodes=3")
    program.enter_until_on(first, second)
    assert program.status() == 0
    assert [absence for absence in program.absences() if "still in the queue" in absence], program.absences()
    only_the_other_job_is_left()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        program = omr_run(cluster, "--nodes=3")
        for node in (first, second):
            node.path("/tmp/trace").unlink()
        program.begin_held(first, second)
        assert len(cluster.jobs()) == 4
        os.killpg(program.process.pid, number)
        assert program.status() == -number
        only_the_other_job_is_left()

    waiting = omr_run(cluster, "--nodes=3", "--wait")
    waiting.wait_for("its job", lambda: len(cluster.jobs()) == 2)
    os.killpg(waiting.process.pid, signal.SIGINT)
    assert waiting.status() != 0
    only_the_other_job_is_left()


@on("slurm-login")
def ctrl_c_on_a_terminal_reaches_the_program(cluster: SlurmLogin) -> None:
    script = cluster.home / "patient"
    script.write_text("#!/bin/sh\ntrap 'echo saved; exit 3' INT\necho ready\nwhile :; do sleep 0.1; done\n")
    script.chmod(0o755)
    screen, terminal = pty.openpty()
    # A shell with job control, as a user has.
    command = [
        *cluster.host.prefix(cluster.home),
        "setsid",
        "--ctty",
        "--wait",
        "bash",
        "-mc",
        f"{BIN}/omr run -- {script}; exit",
    ]
    shell = subprocess.Popen(command, env=cluster.env, stdin=terminal, stdout=terminal, stderr=terminal)
    shown = bytearray()

    def shows(text: bytes) -> bool:
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 1 << 16))
        return text in shown

    wait_for("the program", lambda: shows(b"ready"), detail=lambda: shown, seconds=30)
    os.write(screen, b"\x03")
    wait_for("its handler", lambda: shows(b"saved"), detail=lambda: shown, seconds=30)
    assert shell.wait(cluster.patience) == 3
    check_nothing_is_left(cluster)


def run_in_batch_job(cluster: SlurmLogin, *options: str, **settings: str) -> list[dict[str, str]]:
    """Holds the first entry until every node has a task. Returns the environment of each node's worker."""
    output, stats = LOGS / "batch.log", LOGS / "batch-stats.log"
    for file in (output, *(node.path("/tmp/trace") for node in cluster.nodes)):
        file.unlink(missing_ok=True)
    workload.order("hold", *cluster.nodes)
    script = cluster.home / "job.sh"
    script.write_text(f"#!/bin/sh\necho 20000 | {shared(cluster, workload.PROGRAM)}; echo status $?\n")
    env = {**cluster.env, "OMR_ENGINE": "slurm", "OMR_STRICT": "1", "OMR_STATS": str(stats), **settings}
    cluster.host.output("sbatch", f"--output={output}", *options, script, env=env)

    def is_on_every_node() -> bool:
        assert not output.exists() or "status" not in output.read_text(), "the job has ended"
        return all(workload.started_rows(node, 0) for node in cluster.nodes)

    wait_for("tasks on every node", is_on_every_node)
    texts = [proc_text(node.pids("omr-worker")[0], "environ") for node in cluster.nodes]
    workload.lift("hold", *cluster.nodes)
    wait_for("the job to end", lambda: "status" in output.read_text())
    assert output.read_text() == workload.expected_output(cluster.host, 1) + "status 0\n"
    check_nothing_is_left(cluster)
    return [dict(line.split("=", 1) for line in text.split("\0") if "=" in line) for text in texts]


@on("slurm-login")
def each_worker_gets_its_nodes_share_of_the_jobs_gpus(cluster: SlurmLogin) -> None:
    for options, wanted in (
        (["--gpus=4"], ["0", "0", "0,1"]),
        (["--gres=gpu:2"], ["0,1"] * 3),
        (["--ntasks-per-node=2", "--gpus-per-task=1"], ["0,1"] * 3),
        (["--exclusive"], ["0,1"] * 3),
    ):
        environments = run_in_batch_job(cluster, "--nodes=3", *options, SLURM_EXACT="1")
        assert sorted(environment.get("CUDA_VISIBLE_DEVICES", "") for environment in environments) == wanted, options


@on("slurm-login")
def every_part_of_a_heterogeneous_job_is_used(cluster: SlurmLogin) -> None:
    run_in_batch_job(cluster, "--nodes=1", "--exclusive", ":", "--nodes=2", "--exclusive")

    # `salloc` leaves its command on the login node.
    salloc = ["env", f"--chdir={cluster.home}", "salloc", "--nodes=1", ":", "--nodes=2"]
    program = Program(cluster, command=[*salloc, BIN / "omr", "run", "--", shared(cluster, workload.PROGRAM)])
    program.enter_until_on(*cluster.nodes)
    assert program.status() == 0
    program.check_output(program.entries)
