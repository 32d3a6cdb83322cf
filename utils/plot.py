"""Learning curves: a column of panels for each environment, and a line for each group."""

import logging
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agents.config.limits import by_name
from agents.config.limits import column as cost_column
from agents.errors import UsageError
from agents.results import Group, Run
from agents.results.groups import by_environment
from agents.results.statistics import interval, iqm

log = logging.getLogger("agents")

_POINTS, _COLUMNS, _MOST_LINES, _MOST_ENVIRONMENTS = 100, 3, 10, 24
_THIN = 0.6
_PLACES = {"step": "environment steps", "wall_seconds": "seconds of training"}

Curve = tuple[np.ndarray, np.ndarray]


def draw(groups: Sequence[Group], by: str) -> Figure:
    """`by` is the column along the horizontal axis."""
    panels = by_environment(groups)
    if len(panels) > _MOST_ENVIRONMENTS:
        raise UsageError(
            f"A plot holds {_MOST_ENVIRONMENTS} environments, not {len(panels)}. Name fewer runs."
        )
    for environment, own in panels.items():
        if len(own) > _MOST_LINES:
            log.warning(f"The plot shows {environment}'s best {_MOST_LINES} groups of {len(own)}.")
            del own[_MOST_LINES:]
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows, cost_rows = -(-len(panels) // columns), max(len(_costs(x)) for x in panels.values())
    wrap = 46 if columns > 1 else 78
    below = max(_legend_height(own, wrap) for own in panels.values())
    heights = [3.4, *[2.2] * cost_rows, *[below] * bool(below)]
    figure = Figure((max(4.6 * columns, 7), rows * sum(heights) + 0.6), layout="constrained")
    grid = figure.add_gridspec(rows * len(heights), columns, height_ratios=heights * rows)
    labels = sorted({group.label for own in panels.values() for group in own})
    for index, (environment, own) in enumerate(panels.items()):
        row, column = index // columns * len(heights), index % columns
        # A label keeps its colour from panel to panel, while there are colours enough.
        known = labels if len(labels) <= _MOST_LINES else [group.label for group in own]
        colours = {group: f"C{known.index(group.label)}" for group in own}
        axes = figure.add_subplot(grid[row, column], title=environment)
        for group in own:
            _draw_group(axes, group, group.column, by, iqm, colours[group])
        _finish(axes, by, f"{own[0].column} (IQM)")
        lines, texts = axes.get_legend_handles_labels()
        if below:
            space = figure.add_subplot(grid[row + len(heights) - 1, column])
            space.set_axis_off()
            texts = [textwrap.fill(text, wrap) for text in texts]
            legend = space.legend(lines, texts, loc="upper left", frameon=False, fontsize="small")
            legend.set_in_layout(False)
        else:
            axes.legend(lines, texts)
        for lower, name in enumerate(_costs(own), row + 1):
            axes.set_xlabel("")
            axes = figure.add_subplot(grid[lower, column], sharex=axes)
            _draw_costs(axes, colours, name, by)
    figure.supxlabel(_caption(figure), fontsize="small", color="dimgray")
    return figure


def _legend_height(groups: list[Group], wrap: int) -> float:
    """The inches that a legend needs below its panel, or 0 if it is small enough to go inside."""
    if len(groups) <= 6 and all(len(group.label) <= 30 for group in groups):
        return 0.0
    lines = sum(len(textwrap.wrap(f"{group.label} (10 seeds)", wrap)) for group in groups)
    return 0.2 * lines + 0.2


def _caption(figure: Figure) -> str:
    """Explains only what is drawn."""
    has_band = any(axes.collections for axes in figure.axes)
    has_thin = any(line.get_linewidth() == _THIN for axes in figure.axes for line in axes.lines)
    band, thin = "Bands: 95% bootstrap intervals over seeds. ", "Thin lines: single seeds."
    return (band * has_band + thin * has_thin).strip()


def seed_curves(group: Group, column: str, by: str) -> list[Curve]:
    """A smoothed curve for each seed. Of a seed that was run twice, the longer run."""
    runs = {run.seed: run for run in sorted(group.runs, key=lambda run: run.step)}
    curves = (_smoothed(run, column, by) for run in runs.values())
    return [curve for curve in curves if len(curve[0])]


def _smoothed(run: Run, column: str, by: str) -> Curve:
    """The mean in each hundredth of the run."""
    places, values, weights = run.samples(column, by)
    _, bins = np.unique(np.ceil(places * _POINTS / places.max(initial=1e-9)), return_inverse=True)
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * each) / totals for each in (places, values))
    return x, y


def _draw_group(
    axes: Axes, group: Group, column: str, by: str, statistic: Callable[..., Any], colour: str
) -> None:
    """The line ends with the shortest run: further on, it would jump as seeds drop out."""
    curves = seed_curves(group, column, by)
    if not curves:
        return
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = np.linspace(start, end, 2 * _POINTS if start <= end else 0)
    values = np.stack([np.interp(grid, *curve) for curve in curves], axis=-1)
    label = f"{group.label} ({len(curves)} seed{'s' * (len(curves) > 1)})"
    marker = "o" if start == end else ""
    axes.plot(grid, statistic(values, axis=-1), color=colour, label=label, marker=marker)
    low, high = interval(values, statistic, resamples=1000) if len(grid) else (None, None)
    if low is not None and high is not None:
        axes.fill_between(grid, low, high, color=colour, alpha=0.2, linewidth=0)
    for places, own in curves:
        # Beside a band, only a seed that goes on well past its end.
        if len(curves) > 1 and (low is None or places[-1] > 1.02 * end):
            alone = places >= (-np.inf if low is None else end)
            axes.plot(places[alone], own[alone], color=colour, linewidth=_THIN, alpha=0.6)


def _draw_costs(axes: Axes, colours: dict[Group, str], name: str, by: str) -> None:
    limits: dict[str, list[Group]] = defaultdict(list)
    for group, colour in colours.items():
        _draw_group(axes, group, cost_column(group.cost_column, name), by, np.mean, colour)
        if by_name(group.cost_limit).get(name) is not None:
            limits[str(group.runs[0].config["cost_limit"])].append(group)
    lines = []
    for sharing in limits.values():
        run = max((run for group in sharing for run in group.runs), key=lambda run: run.step)
        places, steps, _ = run.samples("step", by)
        colour = "black" if len(limits) == 1 else colours[sharing[0]]
        values = np.array([by_name(run.cost_limit(step))[name] for step in steps])
        if len(set(values)) == 1:
            lines.append(axes.axhline(values[0], color=colour, linestyle="--", linewidth=1))
        else:
            lines += axes.plot(places, values, color=colour, linestyle="--", linewidth=1)
    _finish(axes, by, f"{cost_column(next(iter(colours)).cost_column, name)} (mean)")
    axes.legend(lines[:1], ["limit"][: len(lines)]).set_visible(bool(lines))


def _costs(groups: list[Group]) -> list[str]:
    return sorted({name for group in groups for name in by_name(group.cost)})


def _finish(axes: Axes, by: str, measure: str) -> None:
    axes.set(xlabel=_PLACES[by], ylabel=measure)
    axes.set_xlim(left=0, auto=None)
    if by == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
