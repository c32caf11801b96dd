"""Usage: check_manual.py CHECKOUT

Links lead somewhere, every message and setting has its entry, and the architecture page has the crates' dependencies.
The benchmarks' summary counts the verdicts of their results.
"""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
INTERNAL = {"OMR_CC_TYPE_TESTS", "OMR_CC_WRAPPER", "OMR_SLURM_JOB_NAME", "OMR_WORKER_RESTARTED", "OMR_WORKER_SHARE"}
SHARED_CRATES = {"abi", "dataset", "libcalls", "memory", "protocol", "stats", "support"}


def text(*patterns: str) -> str:
    """Without Rust's unit tests, which misspell settings on purpose."""
    files = (file for pattern in patterns for file in root.glob(pattern))
    return "\n".join(file.read_text().partition("#[cfg(test)]\nmod tests {")[0] for file in files)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


for page in [root / "README.md", *root.glob("docs/**/*.md")]:
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, file, anchor)

numbers = re.findall(r"(?:Self\(|= )(\d{3})\b", text("runtime/support/src/message.rs", "driver/src/error.rs"))
assert sorted(numbers) == sorted(re.findall(r"(?m)^## OMR(\d+)", text("docs/messages/*.md")))

read = set(re.findall(r'"(OMR_[A-Z_]+)"', text("runtime/*/src/**/*.rs", "pass/src/**/*.rs", "driver/src/clang.rs")))
listed = set(re.findall(r"OMR_[A-Z_]+", text("docs/settings.md")))
assert read - INTERNAL <= listed, read - listed

architecture = text("docs/architecture.md")
for manifest in [*root.glob("*/Cargo.toml"), *root.glob("runtime/*/Cargo.toml")]:
    crate = manifest.parent
    assert f"`{crate.relative_to(root)}`" in architecture, crate
    names = re.findall(r"(?m)^omr-(\w+)\.workspace", manifest.read_text())
    used = [f"`{name}`" for name in names if name not in SHARED_CRATES]
    row = f"| `{crate.name}` | {', '.join(used)} |"
    assert not used or (crate.name not in SHARED_CRATES and row in architecture), row

for group in re.split(r"(?m)^## ", text("docs/benchmark-results.md"))[1:]:
    title, met, missed = group.partition("\n")[0], group.count("| met |"), group.count("| **missed** |")
    row = rf"\| \[{re.escape(title)}\]\(\S+\) \| {met} \| {missed} \|"
    assert met + missed == 0 or re.search(row, text("docs/benchmarks.md")), (title, met, missed)
