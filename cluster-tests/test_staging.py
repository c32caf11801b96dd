"""Memory that goes through the store is uploaded once, cannot be read there, and does not stay."""

import os
import re
import signal

import product
import workload
from clusters import Cluster
from machines import wait_for
from product import Run
from program import REACHABLE, Program
from registry import on

COSTLY = ["hadoop", "hadoop+gateway", "spark+gateway"]


def wait_until_nothing_is_left(cluster: Cluster) -> None:
    cluster.wait_until_idle()
    wait_for("staged objects to go", lambda: not cluster.store.names("staging"), lambda: cluster.store.names("staging"))


@on("slurm+gateway", full=["hadoop"])
def unchanged_input_is_uploaded_once(cluster: Cluster) -> None:
    volume = 32 << 20
    run = Run(cluster, product.build(product.PROGRAMS / "table.c", SIZE=volume // 8))
    traffic = []
    for entries, change in enumerate((0, 0, 5), 1):
        before = cluster.client.traffic()
        run.process.stdin.write(b"%d\n" % change)
        run.wait_for("an entry", lambda entries=entries: len(run.stdout().split()) == entries)
        traffic.append(cluster.client.traffic() - before)
    assert run.succeed() == "right\n" * 3
    first, same, changed = (stats["bytes_in"] for stats in run.stats())
    print(f"measured: uploads of {first}, {same} and {changed} bytes, {traffic} on the link")
    assert 0.9 * volume < first < 1.5 * volume, "the table must go up once, not once for each partition"
    assert same < volume / 16 and changed < volume / 4
    if cluster.setup.gateway:
        assert max(traffic[1:]) < volume / 4


@on("slurm+gateway", "slurm+folder+gateway", full=COSTLY)
def staged_objects_show_nothing_and_are_removed(cluster: Cluster) -> None:
    program = Program(cluster, **REACHABLE)
    program.begin_held_anywhere()
    seen = cluster.store.contents("staging")
    assert sum(map(len, seen.values())) > workload.INPUT_BYTES, "the input was not staged"
    if cluster.store.kind == "folder":
        (run,) = (cluster.store.root / "staging").iterdir()
        assert run.stat().st_mode & 0o077 == 0, "staged memory must be private"
    workload.lift("hold", *cluster.nodes)
    inputs = len(seen)
    program.wait_for("the entry's end", lambda: seen.update(cluster.store.contents("staging")) or program.stats())
    assert len(seen) > inputs, "no result was seen"
    program.finish()

    words = re.findall(r"^(?:sample|printed by row \d+:) (\w{16})$", program.stdout(), re.MULTILINE)
    assert len(words) > workload.ROWS
    forms = [b"printed by row", *(form for word in words for form in (word.encode(), bytes.fromhex(word)[::-1]))]
    assert [name for name, content in seen.items() if any(form in content for form in forms)] == []
    wait_until_nothing_is_left(cluster)


@on("slurm+gateway", full=COSTLY)
def ctrl_c_and_kill_leave_no_job_and_no_staged_object(cluster: Cluster) -> None:
    # A terminal signals the whole foreground group.
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)):
        workload.lift("trace", *cluster.nodes)
        program = Program(cluster, **REACHABLE)
        # The tasks stay held, so they would never end by themselves.
        program.begin_held_anywhere()
        assert cluster.store.names("staging")
        send(program.process.pid, number)
        assert program.status() == -number
        wait_until_nothing_is_left(cluster)


@on("slurm+gateway", full=["hadoop"])
def memory_behind_pointers_is_fetched_on_demand(cluster: Cluster) -> None:
    program = Program(cluster)
    for _ in range(2):
        program.enter(pause=0)
    program.finish()
    wait_until_nothing_is_left(cluster)
