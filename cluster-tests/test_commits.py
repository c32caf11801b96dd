"""A write that is killed at any moment leaves a dataset wholly old or wholly new."""

import random
import time
from collections import Counter

import product
from clusters import Cluster
from product import Run
from program import WrongResultError
from registry import on
from sandbox import WORK
from stores import STORES

SIZE = 12_000_017


def generations(run: Run) -> list[int]:
    return [int(line) for line in run.stdout().split("\n")[:-1]]


def time_first_write(run: Run) -> float:
    run.wait_for("the start of a write", lambda: generations(run))
    start = time.monotonic()
    run.wait_for("the end of a write", lambda: len(generations(run)) > 1)
    return time.monotonic() - start


def check_kills(cluster: Cluster, kills: int) -> None:
    """The program writes without a pause, so no kill can miss."""
    dice = random.Random(kills)
    original = b"\0" + dice.randbytes(SIZE - 1)
    (WORK / "cells").write_bytes(original)
    product.data(cluster, "put", "cells", WORK / "cells", "--type", "uint8", "--shape", str(SIZE))
    program = product.build(product.PROGRAMS / "counter.c", SIZE=SIZE)

    def kill_and_read(run: Run) -> int:
        """Returns how many writes of this run have taken effect."""
        assert run.process.poll() is None, "the program ended by itself"
        cluster.host.crash()
        run.status()
        assert {stats["engine"] for stats in run.stats()} <= {"processes"}
        cells, printed = product.fetch(cluster, "cells"), generations(run)
        if cells != original.translate(bytes((byte + cells[0]) % 256 for byte in range(256))):
            raise WrongResultError(f"the dataset is torn after generations {printed}")
        if (cells[0] - printed[-1]) % 256 > 1:
            raise WrongResultError(f"the dataset has generation {cells[0]} after {printed}")
        return (cells[0] - printed[0]) % 256

    run = Run(cluster, program)
    typical = time_first_write(run)
    assert kill_and_read(run) > 0 and run.stats()

    outcomes = Counter()
    for _ in range(kills):
        run = Run(cluster, program)
        run.wait_for("the start of a write", lambda run=run: generations(run))
        time.sleep(dice.uniform(0, 2 * typical))
        writes = kill_and_read(run)
        outcomes["new" if writes else "old"] += 1
        outcomes["unreported"] += writes == len(generations(run))
        # This keeps the kills around the commit, however the machine's load changes.
        typical *= 0.85 if writes else 1 / 0.85
    old, new, unreported = (outcomes[kind] for kind in ("old", "new", "unreported"))
    print(f"measured: {old} old and {new} new; {unreported} kills came between a commit and the region's return")
    assert old and new, outcomes


@on("processes+folder", "processes+s3")
def fifteen_kills_tear_nothing(cluster: Cluster) -> None:
    check_kills(cluster, 15)


@on(full=[f"processes+{store}" for store in STORES])
def hundred_kills_tear_nothing(cluster: Cluster) -> None:
    check_kills(cluster, 100)
