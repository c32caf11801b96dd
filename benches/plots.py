"""`plots.py FOLDER [FORMAT]` draws each group's kept rows. Needs matplotlib, so report.py runs it in a venv."""

import sys
from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import-not-found]
import report
from groups import GROUPS
from matplotlib import figure, lines, ticker
from rows import SPEED, Row, number

# Colours that differ without red and green, and marks that differ without colour.
STYLES = {"met": ("#0072b2", "o"), "missed": ("#d55e00", "X"), "no goal": ("#777777", "s")}
ROW_INCHES, PANEL_INCHES, HEAD_INCHES, WIDTH_INCHES = 0.22, 0.6, 0.7, 8


def scale(axes: Any, values: list[float]) -> None:
    """Logarithmic where it can be, so that half the speed is as far from the goal as twice the speed."""
    low, high = min(values), max(values)
    if low > 0:
        axes.set_xscale("log")
        axes.set_xlim(low / 1.15, high * 1.15)
        steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if high > 5 * low else ticker.MaxNLocator(7))
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: number(value)))


def panel(axes: Any, unit: str, rows: list[Row]) -> None:
    for y, row in enumerate(rows):
        colour, marker = STYLES[row.verdict]
        if row.goal:
            axes.barh(y, row.figure - row.goal.bound, 0.6, row.goal.bound, color=colour, alpha=0.3)
            axes.plot([row.goal.bound] * 2, [y - 0.5, y + 0.5], color="black", linewidth=1.2)
        axes.plot([min(row.figures), max(row.figures)], [y, y], color=colour, linewidth=1)
        axes.plot(row.figure, y, marker, color=colour, markersize=5)
        axes.text(1.01, y, number(row.figure), color=colour, va="center", transform=axes.get_yaxis_transform())
    values = [*(value for row in rows for value in row.figures), *(row.goal.bound for row in rows if row.goal)]
    if unit == SPEED:
        axes.axvline(1, color="#999999", linestyle=":", linewidth=1, zorder=0)
        values.append(1)
    scale(axes, values)
    axes.set_yticks(range(len(rows)), [row.what.replace("`", "") for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"{unit} ({'more' if unit == SPEED else 'less'} is better)")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(title: str, rows: list[Row], file: Path) -> None:
    by_unit = {unit: [row for row in rows if row.unit == unit] for unit in dict.fromkeys(row.unit for row in rows)}
    height = HEAD_INCHES + PANEL_INCHES * len(by_unit) + ROW_INCHES * len(rows)
    page = figure.Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
    panels = page.subplots(len(by_unit), squeeze=False, height_ratios=[len(own) for own in by_unit.values()])
    for (axes,), (unit, own) in zip(panels, by_unit.items(), strict=True):
        panel(axes, unit, own)
    keys = [lines.Line2D([], [], color=c, marker=m, linestyle="", label=name) for name, (c, m) in STYLES.items()]
    keys.append(lines.Line2D([], [], color="black", marker="|", markersize=10, linestyle="", label="goal"))
    page.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    page.suptitle(title.replace("`", ""))
    page.savefig(file, metadata={"Date": None})


def main(folder: str, kind: str = "svg") -> None:
    # Text as text keeps the files small, and a fixed salt keeps them the same for the same figures.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "omr", "font.size": 9})
    for name, group in GROUPS.items():
        if rows := [row for outcome in report.kept(Path(folder), name).values() for row in outcome.rows]:
            draw(group.title, rows, Path(folder, f"{name}.{kind}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
