"""Makes results.md and the plots from the outcomes that are kept."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import results
from groups import GROUPS
from places import CHECKOUT, CORES
from results import Outcome
from rows import Row, number

HEAD = ["| What | Figure | Spread | Goal | Verdict | Medians |", "|---|---|---|---|---|---|"]
PLOTTER = CHECKOUT / "target/bench-tools/bin/python"


def kept(folder: Path, group: str) -> dict[str, Outcome]:
    """In the group's order, and without cases that no longer exist."""
    outcomes = results.load(folder, group)
    return {case: outcomes[case] for case in GROUPS[group].cases if case in outcomes}


def line(row: Row) -> str:
    spread = f"{number(min(row.figures))} to {number(max(row.figures))}" if len(row.figures) > 1 else ""
    goal = f"{'≥' if row.goal.is_floor else '≤'} {number(row.goal.bound)}" if row.goal else ""
    verdict = {"met": "met", "missed": "**missed**"}.get(row.verdict, "")
    return f"| {row.what} | {number(row.figure)} {row.unit} | {spread} | {goal} | {verdict} | {row.detail} |"


def lines(case: str, outcome: Outcome) -> list[str]:
    if outcome.error:
        reason = " ".join(outcome.error.replace(f"{CHECKOUT}/", "").replace("|", "/").split())
        return [f"| {case} | | | | **failed** | {reason[-300:]} |"]
    return [line(row) for row in outcome.rows]


def section(group: str, outcomes: dict[str, Outcome], plotted: bool) -> list[str]:
    title, method, cases, slow = GROUPS[group]
    table = [text for case, outcome in outcomes.items() for text in lines(case, outcome)]
    missing = [case for case in cases if case not in outcomes and case not in slow]
    return [
        f"## {title}",
        method,
        "\n".join([*HEAD, *table]) if table else "",
        *(outcome.markdown.strip() for outcome in outcomes.values()),
        f"Not measured: {', '.join(missing)}." if missing else "",
        f"![{title}]({group}.svg)" if plotted and any(outcome.rows for outcome in outcomes.values()) else "",
    ]


def summary(groups: dict[str, dict[str, Outcome]]) -> str:
    table = ["| Group | Met | Missed | Failed | Measured | Took |", "|---|---|---|---|---|---|"]
    for group, outcomes in groups.items():
        if own := outcomes.values():
            verdicts = Counter(row.verdict for outcome in own for row in outcome.rows)
            counts = f"{verdicts['met']} | {verdicts['missed']} | {sum(bool(outcome.error) for outcome in own)}"
            oldest, seconds = min(outcome.date for outcome in own), sum(outcome.seconds for outcome in own)
            table.append(f"| `{group}` | {counts} | from {oldest} | {seconds:.0f} s |")
    return "\n".join(table)


def plot(folder: Path) -> bool:
    if not PLOTTER.exists():
        print("There are no plots without matplotlib: run make bench-tools.", file=sys.stderr)
        return False
    return subprocess.run([PLOTTER, Path(__file__).with_name("plots.py"), folder], check=False).returncode == 0


def write(folder: Path, quick: bool) -> Path:
    groups = {group: kept(folder, group) for group in GROUPS}
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    plotted = plot(folder)
    paragraphs = [
        "# Results",
        "**A quick run only shows that the benchmark works. Its figures mean nothing.**" if quick else "",
        f"On {CORES} cores of {processor}. A figure is the median of the rounds, and its spread their range.",
        summary(groups),
        *(text for group, outcomes in groups.items() for text in section(group, outcomes, plotted)),
    ]
    page = folder / "results.md"
    page.write_text("\n\n".join(filter(None, paragraphs)) + "\n")
    return page
