"""Keeps the latest outcome of each case in a JSON file for its group, so that partial runs add up."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rows import Goal, Row


@dataclass
class Outcome:
    date: str
    seconds: float = 0
    rows: list[Row] = field(default_factory=list)
    markdown: str = ""
    error: str = ""


def load(folder: Path, group: str) -> dict[str, Outcome]:
    file = folder / f"{group}.json"
    stored = json.loads(file.read_text()) if file.exists() else {}
    for outcome in stored.values():
        outcome["rows"] = [Row(**{**row, "goal": row["goal"] and Goal(*row["goal"])}) for row in outcome["rows"]]
    return {case: Outcome(**outcome) for case, outcome in stored.items()}


def save(folder: Path, group: str, case: str, outcome: Outcome) -> None:
    outcomes = {name: asdict(kept) for name, kept in {**load(folder, group), case: outcome}.items()}
    partial = folder / f"{group}.partial"
    partial.write_text(json.dumps(outcomes, indent=1))
    partial.replace(folder / f"{group}.json")
