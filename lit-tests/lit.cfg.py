"""Runs against the tools that `make` leaves in target/release.

`--param bin=FOLDER` chooses other tools, and `--param clang=PATH` another clang. `--param repeats=N` runs each program
that is held against plain OpenMP N times. `--param resident=always` keeps data on the nodes wherever it can stay.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]
lit_config: Any = globals()["lit_config"]

HERE = Path(__file__).resolve().parent
TOOLS = Path(lit_config.params.get("bin", HERE.parent / "target" / "release")).resolve()
SPARK = HERE.parent / "target" / "spark"

if "clang" in lit_config.params:
    config.environment["OMR_CLANG"] = os.path.abspath(lit_config.params["clang"])
ANSWER = subprocess.check_output([TOOLS / "omr", "config", "--clang", "--plugin"], env=config.environment, text=True)
CLANG, PLUGIN = map(Path, ANSWER.split())
LLVM = PLUGIN.stem.removeprefix("libomr-")
# For what must outlast the checkout.
ELSEWHERE = tempfile.mkdtemp(prefix="omr-lit-")
os.chmod(ELSEWHERE, 0o755)
atexit.register(shutil.rmtree, ELSEWHERE)

config.name = f"OpenMR on LLVM {LLVM}"
config.available_features.add(f"llvm{LLVM}")
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".c", ".cpp", ".ll", ".test"]
config.excludes = ["generated", "tools", "Inputs"]
config.test_source_root = str(HERE)
config.test_exec_root = str(HERE.parent / "target" / "lit" / LLVM)
config.environment["PATH"] = os.pathsep.join([str(TOOLS), str(CLANG.parent), os.environ["PATH"]])
config.environment["TEST_REPEATS"] = lit_config.params.get("repeats", "1")
config.environment["OMR_RESIDENT"] = lit_config.params.get("resident", "1")
config.environment["SPARK_LOCAL_IP"] = "127.0.0.1"
config.substitutions += [
    ("%plugin", str(PLUGIN)),
    ("%checkout", str(HERE.parent)),
    ("%elsewhere", ELSEWHERE),
    ("%as_stranger", str(HERE / "tools" / "as_stranger")),
    ("%python", sys.executable),
    ("%like_openmp", f"{sys.executable} {HERE / 'tools' / 'like_openmp.py'}"),
    ("%stats", f"{sys.executable} {HERE / 'tools' / 'stats.py'}"),
    ("%for_gpu", f"{sys.executable} {HERE / 'tools' / 'gpu_double.py'} %t"),
    ("%totals", f"{sys.executable} {HERE / 'tools' / 'totals.py'} %t/log"),
    ("%on_gpu", "%on_workers env OMR_WORKERS=1 OMR_RESIDENT=0 %t/run"),
    ("%on_arm", "%on_workers env OMR_VARIANT=aarch64"),
    ("%on_nodes", f"%on_workers env OMR_ENGINE=mpi OMR_HOSTFILE=%t.hosts PATH={HERE / 'clusters' / 'Inputs'}:$PATH"),
    ("%old_glibc", str(HERE.parent / "target" / "glibc-2.28" / "x86_64-conda-linux-gnu" / "sysroot" / "lib64")),
    ("%workloads", str(HERE.parent / "benches" / "workloads")),
    ("%cuda", str(HERE.parent / "target" / "cuda")),
    (
        "%on_spark",
        f"%on_workers env OMR_ENGINE=spark OMR_CLUSTER_TIMEOUT=200 PYSPARK_PYTHON={SPARK / 'bin' / 'python'}",
    ),
    ("%on_workers", "rm -f %t.stats; env OMR_ENGINE=processes OMR_STRICT=1 OMR_STATS=%t.stats timeout 300"),
    ("%may_fall_back", "rm -f %t.stats; env OMR_ENGINE=processes OMR_PLACEMENT=engine OMR_STATS=%t.stats timeout 300"),
    ("%spark", str(SPARK)),
]
if lit_config.params.get("full"):
    config.available_features.add("full")
if " avx2 " in Path("/proc/cpuinfo").read_text():
    config.available_features.add("avx2")
if " avx512vl " in Path("/proc/cpuinfo").read_text():
    config.available_features.add("avx512")
if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode == 0:
    config.available_features.add("mounts")
if {0, 1} <= os.sched_getaffinity(0):
    config.available_features.add("two-cpus")
if os.geteuid() == 0 and "mounts" in config.available_features:
    config.available_features.add("root")
