"""One picture of a run, or of its seeds, with each finding marked where it shows."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.config.stored import as_text
from agents.diagnosis.case import Case
from agents.diagnosis.report import entries
from agents.diagnosis.rules import LENGTH, LOSS, RETURN, RULES, findings

_POINTS, _MOST_SEEDS, _ACROSS = 80, 10, 4
_RED, _AMBER, _GREY = "#c62828", "#b26a00", "0.4"
# Each panel shows the first of its columns that the run has.
_PANELS = [
    {LENGTH: "episode length"},
    {"episode_terminated": "share that terminates, not cut"},
    {"actions_at_bound": "actions at a bound"},
    {"entropy": "entropy", "actor_entropy": "entropy", "noise_sigma": "noise σ"},
    {"entropy_factor": "α", "kl": "KL of an update", "exploration_rate": "ε"},
    {"explained_variance": "variance that the critic explains", "mean_q": "mean value"},
    {LOSS: "the critic's loss"},
]
_SHARES = ("episode_terminated", "actions_at_bound", "explained_variance")
_ON_A_LOG_SCALE = (LOSS, "kl", "entropy_factor")


def draw(cases: Sequence[Case]) -> Figure:
    first, found, cases = cases[0], entries(cases), cases[:_MOST_SEEDS]
    titles = {name: f"cost {name.partition('/')[2]}".strip() for name in first.limits}
    for panel in _PANELS:
        titles |= dict([(x, title) for x, title in panel.items() if first.has(x)][:1])
    rows = -(-len(titles) // _ACROSS)
    figure = Figure((12, 3.6 + 1.7 * rows), layout="constrained")
    grid = figure.add_gridspec(1 + rows, _ACROSS, height_ratios=[2, *[1] * rows])
    panels = {RETURN: figure.add_subplot(grid[0, :2])}
    for index, name in enumerate(titles):
        place = grid[1 + index // _ACROSS, index % _ACROSS]
        panels[name] = figure.add_subplot(place, sharex=panels[RETURN])
    for name, axes in panels.items():
        _draw_column(axes, cases, name, titles.get(name, "return"))
    _mark(panels, cases)
    _write_findings(figure.add_subplot(grid[0, 2:]), found)
    seeds = f"seed {first.run.seed}" if len(cases) == 1 else f"{len(cases)} seeds"
    task = textwrap.shorten(as_text(first.config.get("environment")), 70)
    figure.suptitle(f"{first.run.algorithm.upper()} on {task}, {seeds}", x=0.01, ha="left")
    figure.supxlabel("environment steps", fontsize="small")
    return figure


def _draw_column(axes: Any, cases: Sequence[Case], name: str, title: str) -> None:
    for case in (case for case in cases if case.has(name)):
        axes.plot(*_curve(case, name), lw=1.8 if len(cases) == 1 else 1.1)
    axes.set_title(title, loc="left", fontsize=12 if name == RETURN else 10)
    axes.tick_params(labelsize="small")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if name in (RETURN, LENGTH):
        start = sum(case.start(name).mean for case in cases) / len(cases)
        _draw_level(axes, start, "first policy", _GREY)
    elif name in cases[0].limits:
        _draw_level(axes, cases[0].limits[name], "limit", _RED)
    elif name in _SHARES:
        axes.set_ylim(-0.05, 1.05)
    elif name in _ON_A_LOG_SCALE and (values := cases[0].values(name)).max() > 30 * abs(
        values.min()
    ):
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()


def _draw_level(axes: Any, value: float, label: str, color: str) -> None:
    axes.axhline(value, color=color, ls="--", lw=1)
    side = "top" if value > np.mean(axes.get_ylim()) else "bottom"
    place = axes.get_yaxis_transform()
    axes.text(0.3, value, label, color=color, fontsize="small", va=side, transform=place)


def _curve(case: Case, name: str) -> tuple[np.ndarray, ...]:
    steps, values, weights = case.run.samples(name)
    starts = np.unique(np.linspace(0, len(steps), _POINTS, endpoint=False).astype(int))
    total = np.add.reduceat(weights, starts)
    return tuple(np.add.reduceat(weights * x, starts) / total for x in (steps, values))


def _mark(panels: dict[str, Any], cases: Sequence[Case]) -> None:
    named: dict[str, list[str]] = {}
    for case in cases:
        for name, finding in findings(case).items():
            place = next(iter(RULES[name].columns or case.limits))
            if place not in panels:
                continue
            steps, values = _curve(case, place)
            step = steps[-1] if finding.step is None else finding.step
            point, color = (step, np.interp(step, steps, values)), _color(name)
            panels[place].plot(*point, "o", ms=11, mfc="none", mec=color, mew=2)
            if name not in named.setdefault(place, []):
                named[place].append(name)
                low, high = panels[place].get_ylim()
                side = -1 if point[1] > (low + high) / 2 else 1
                offset = (-10, side * 15 * len(named[place]) - 4)
                style = {"color": color, "weight": "bold", "ha": "right"}
                panels[place].annotate(name, point, offset, textcoords="offset points", **style)


def _write_findings(axes: Any, found: Sequence[dict[str, Any]]) -> None:
    axes.axis("off")
    top, options = 1.0, {"va": "top", "in_layout": False}
    if not found:
        axes.text(0, top, "Nothing wrong was found.", color="#2e7d32", weight="bold", **options)
    for index, entry in enumerate(found):
        axes.text(
            0, top, entry["finding"], color=_color(entry["finding"]), weight="bold", **options
        )
        keys = ", ".join(f"{name}={value}" for name, value in entry["set"].items())
        said = f"{entry['evidence']} {f'Try {keys}.' if keys else entry['advice']}"
        lines = textwrap.wrap(said, 80) if index < 3 else []
        axes.text(0, top - 0.08, "\n".join(lines), fontsize=9, **options)
        top -= 0.1 + 0.06 * len(lines)


def _color(finding: str) -> str:
    return _AMBER if finding in ("still_improving", "limit_unused") else _RED
