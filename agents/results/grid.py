"""`agents.evaluate --grid`: its axes, its table, its worst cell and its picture."""

import argparse
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.config.limits import by_name
from agents.config.secrets import without_secrets
from agents.config.sources import parse_value
from agents.errors import UsageError

Cell = dict[str, Any]  # an entry of the JSON's `grid`
_MOST_CELLS, _MOST_LABELLED = 1000, 100


def axis(text: str) -> tuple[str, list[Any]]:
    """An argparse type. A comma inside brackets does not part values."""
    name, _, values = (part.strip() for part in text.partition("="))
    each = [x.strip() for x in re.split(r",(?![^(\[{]*[)\]}])", values) if x.strip()]
    if not (name and each):
        raise argparse.ArgumentTypeError(f"takes key=a,b,c, such as delay=1,3, not {text!r}")
    return name, list(map(parse_value, dict.fromkeys(each)))


def combinations(axes: Sequence[tuple[str, list[Any]]]) -> list[dict[str, Any]]:
    names, values = zip(*axes, strict=True)
    for name in (x for x in names if names.count(x) > 1):
        raise UsageError(f"--grid names {name} twice. Give all its values at once: {name}=a,b,c")
    if (count := math.prod(map(len, values))) > _MOST_CELLS:
        raise UsageError(f"The grid has {count:,} cells, and {_MOST_CELLS:,} is the most.")
    return [dict(zip(names, cell, strict=True)) for cell in itertools.product(*values)]


def worst(cells: Sequence[Cell]) -> Cell:
    """The one that is furthest over a limit, or else the one with the lowest return."""
    return min(cells, key=lambda cell: (-_excess(cell), cell["mean_return"]))


def lines(cells: Sequence[Cell]) -> list[str]:
    figures = _figures(cells)
    rows = [[*cells[0]["env_kwargs"], *figures]]
    for index, cell in enumerate(cells):
        own = [f"{column[index]:.4g}" for column in figures.values()]
        rows.append([*map(str, without_secrets(cell["env_kwargs"]).values()), *own])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    cell = worst(cells)
    over = ", and is over the cost limit" if _excess(cell) else ""
    said = [f"The worst cell is {_name(cell)}. It returns {cell['mean_return']:.4g}{over}."]
    if "costs" in cell:
        count = sum(_excess(x) > 0 for x in cells)
        said.append(f"The mean cost is over its limit in {count} of {len(cells)} cells.")
    if "difference" in cell:
        gaps = [x["difference"] for x in cells]
        ahead, behind = (
            sum((x["low"] or 0) > 0 for x in gaps),
            sum((x["high"] or 0) < 0 for x in gaps),
        )
        least = min(cells, key=lambda x: x["difference"]["mean"])
        said.append(
            f"It is clearly ahead in {ahead} of {len(cells)} cells, and clearly behind in "
            f"{behind}. The difference is least at {_name(least)}."
        )
    return [*table, "", *said]


def draw(cells: Sequence[Cell]) -> Any:
    """The first axis runs across, and the others down."""
    from matplotlib.figure import Figure

    across, *others = cells[0]["env_kwargs"]
    columns = list(dict.fromkeys(_name(cell, [across]) for cell in cells))
    rows = list(dict.fromkeys(_name(cell, others) for cell in cells))
    shown = {k: x for k, x in _figures(cells).items() if "against" not in k}
    size = (len(shown) * (1.6 + 0.75 * len(columns)), 1.5 + 0.5 * len(rows))
    figure = Figure((min(size[0], 30), min(size[1], 20)), layout="constrained")
    marked = divmod(list(cells).index(worst(cells)), len(rows))
    panels = figure.subplots(1, len(shown), squeeze=False, sharey=True)[0]
    for axes, (title, values) in zip(panels, shown.items(), strict=True):
        table, reach = np.reshape(values, (len(columns), len(rows))).T, np.abs(values).max() or 1
        style: Any = {"cmap": "Blues" if title == "return" else "Oranges"}
        if title == "difference":
            style = {"cmap": "RdBu", "vmin": -reach, "vmax": reach}
        axes.imshow(table, aspect="auto", alpha=0.55, **style)
        for (row, column), value in np.ndenumerate(table) if table.size <= _MOST_LABELLED else ():
            axes.text(column, row, f"{value:.4g}", ha="center", va="center", fontsize="small")
        x, y = (
            marked[0] + np.array([-1, 1, 1, -1, -1]) * 0.48,
            marked[1] + np.array([-1, -1, 1, 1, -1]) * 0.48,
        )
        axes.plot(x, y, color="#c62828")
        axes.set_xticks(range(len(columns)), [x.partition("=")[2] for x in columns])
        axes.set_yticks(range(len(rows)), rows)
        axes.set(title=title, xlabel=across)
        axes.grid(False)
    figure.suptitle(f"The worst cell, in red: {_name(worst(cells))}", fontsize="medium")
    return figure


def _figures(cells: Sequence[Cell]) -> dict[str, list[float]]:
    def of(cell: Cell) -> dict[str, Any]:
        own = {"return": cell["mean_return"]}
        if "against" in cell:
            own |= {
                "against": cell["against"]["mean_return"],
                "difference": cell["difference"]["mean"],
            }
        for name, cost in by_name(cell["mean_cost"]).items():
            own[f"cost {name}".strip()] = cost
        for name, cost in by_name(cell.get("against", {}).get("mean_cost")).items():
            own[f"cost {name}".strip() + ", against"] = cost
        return own | {"action change": cell.get("mean_action_change")}

    each = list(map(of, cells))
    columns = {name: [own.get(name) for own in each] for name in each[0]}
    return {name: values for name, values in columns.items() if None not in values}  # type: ignore[misc]


def _excess(cell: Cell) -> float:
    """Over the limit that is passed by most, as a share of it."""
    costs = [x for x in cell.get("costs", {}).values() if x["limit"] is not None]
    return max([0, *((x["mean"] - x["limit"]) / (x["limit"] or 1) for x in costs)])


def _name(cell: Cell, names: Sequence[str] | None = None) -> str:
    kwargs = without_secrets(cell["env_kwargs"])
    return ", ".join(f"{name}={kwargs[name]}" for name in (kwargs if names is None else names))
