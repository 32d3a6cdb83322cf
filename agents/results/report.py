"""A comparison as text. The tables are Markdown that also lines up in a terminal."""

import math
from collections.abc import Sequence

from agents.config.environment import is_fitted
from agents.config.limits import by_name, column
from agents.results.groups import Group, by_environment
from agents.results.statistics import ENOUGH_SEEDS, FEWEST_FOR_INTERVAL

# Each group is set against the best few, since all pairs would grow with the square.
RIVALS = 6
_NAMED = 3


def report(groups: Sequence[Group]) -> str:
    """A table for each environment, and what a reader must know before trusting them."""
    order = ", lowest first" * any(group.minimize for group in groups)
    parts = [
        f"{environment}, final {own[0].column}{order}\n\n{_ranking(own)}"
        for environment, own in by_environment(groups).items()
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(cautions(groups))]))


def cautions(groups: Sequence[Group]) -> list[str]:
    lines = []
    if fitted := [x.name for x in groups if is_fitted(x.runs[0].config.get("environment"))]:
        lines.append(f"These are a fitted simulator's scores, not the plant's: {_some(fitted)}.")
    if few := [group.name for group in groups if len(group.scores) < FEWEST_FOR_INTERVAL]:
        lines.append(
            f"Too few seeds for an interval or a verdict: {_some(few)}. "
            f"Run {ENOUGH_SEEDS} or more, with --seeds 0-{ENOUGH_SEEDS - 1}."
        )
    if few := [g.name for g in groups if FEWEST_FOR_INTERVAL <= len(g.scores) < ENOUGH_SEEDS]:
        lines.append(
            f"Too few seeds to trust the interval, which is too narrow below {ENOUGH_SEEDS}: "
            f"{_some(few)}."
        )
    if repeated := [group.name for group in groups if len(group.scores) < len(group.runs)]:
        lines.append(f"A seed that was run more than once counts once: {_some(repeated)}.")
    if short := [run for group in groups for run in group.runs if not run.finished]:
        lines.append(
            f"Unfinished, and scored where they stand: {_some([str(r.folder) for r in short])}. "
            f"agents-compare --at {min(run.step for run in short)} scores all runs at one step."
        )
    return lines


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is set to the left, and the others to the right."""
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def figure(value: float | None, beside: float = 0.0) -> str:
    """About four digits, with the same decimals as the larger number that it stands beside."""
    if value is None:
        return ""
    size = max(abs(value), abs(beside)) or 1.0
    return f"{value:.{max(3 - math.floor(math.log10(size)), 0)}f}"


def _ranking(groups: list[Group]) -> str:
    rivals = groups[:RIVALS] if len(groups) > 1 else []
    costs = sorted({name for group in groups for name in by_name(group.cost)})
    header = ["group", "seeds", "steps", "mean", "IQM", "95% interval"]
    header += [column("cost", name) for name in costs]
    header += [f"P(beats {rank})" for rank in range(1, len(rivals) + 1)]
    size, rows = max(abs(group.mean) for group in groups), []
    for rank, group in enumerate(groups, 1):
        steps = sorted({run.step for run in group.runs})
        rows.append(
            [
                f"{rank}. " * bool(rivals) + group.label,
                str(len(group.scores)),
                f"{steps[0]:,}" + f" to {steps[-1]:,}" * (len(steps) > 1),
                figure(group.mean, size),
                figure(group.iqm, size),
                " to ".join(figure(end, size) for end in group.interval or ()) or "too few seeds",
                *(_cost(group, name) for name in costs),
                *("" if rival is group else f"{group.beats(rival):.2f}" for rival in rivals),
            ]
        )
    return table(header, rows)


def _cost(group: Group, name: str) -> str:
    cost, limit = by_name(group.cost).get(name), by_name(group.cost_limit).get(name)
    if cost is None or limit is None:
        return figure(cost)
    return f"{figure(cost, limit)} ({'over' if cost > limit else 'within'} {limit:g})"


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED
    return "; ".join(names[:_NAMED]) + f"; and {more} more" * (more > 0)
