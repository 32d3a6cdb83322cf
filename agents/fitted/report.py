"""Whether to trust a fitted simulator: its errors over whole episodes that it never saw."""

import textwrap
from typing import Any

import numpy as np

from agents.envs.fitted.dynamics import Dynamics
from agents.fitted.estimate import unvaried
from agents.fitted.playing import replay
from agents.fitted.rows import Rows

_MOST_EPISODES, _DRAWN_EPISODES, _DRAWN_COLUMNS = 200, 3, 8


class Report:
    def __init__(self, rows: Rows, dynamics: Dynamics) -> None:
        self._rows, self._about, log = rows, dynamics.about, rows.log
        begins = np.flatnonzero(np.diff(rows.stretch, prepend=-1))
        held = begins[rows.is_held[begins]]
        starts = held[np.argsort(-np.minimum(rows.left[held], rows.length), kind="stable")]
        index, self._is_real = rows.episodes(starts := starts[:_MOST_EPISODES])
        self.names = [*log.observed, *["reward", "cost"][: log.earned.shape[1]]]
        self.true = np.concatenate([log.observation[index], log.earned[index]], axis=2)
        found, size = replay(dynamics, rows, starts)[0][..., : len(self.names)], len(log.observed)
        readings = rows.center + rows.spread * found[..., :size]
        self.predicted = np.concatenate([readings, found[..., size:]], axis=2)
        self.errors, self.still = (
            np.sqrt(np.square(guess - self.true)[self._is_real].mean(axis=0))
            for guess in (self.predicted, self.true[:1])
        )

    def lines(self) -> list[str]:
        about, log = self._about, self._rows.log
        lags = f"It reads {about.lags} past rows, and so will the policy (frame_stack={about.lags + 1})."
        lines = [
            f"{len(log.is_last):,} rows in {log.is_last.sum():,} pieces. An episode has "
            f"{about.length} steps, in which the operator earns {about.operator['return'][0]:.4g}.",
            *log.remarks,
            lags if about.lags else "Past rows predict no better than the present one.",
            "",
            f"The error over {self.true.shape[1]} whole episodes that were held out, from their "
            "first row and their actions:",
        ]
        width = max(map(len, [*self.names, "column"]))
        lines.append(f"  {'column':{width}}  {'simulator':>10}  {'nothing changes':>15}")
        poor = []
        for name, error, still in zip(self.names, self.errors, self.still, strict=True):
            lines.append(f"  {name:{width}}  {error:10.3g}  {still:15.3g}")
            poor += [name] if error > 0.8 * still > 0 else []
        lines += ["", *self._actions()]
        if poor:
            lines.append(
                f"It hardly beats 'nothing changes' for {', '.join(poor)}. That is to be expected of "
                "a disturbance or of an unstable plant. Otherwise a reading is missing from the log."
            )
        else:
            lines.append(
                "It predicts every column that changes clearly better than 'nothing changes'."
            )
        return [textwrap.fill(x, 100) if x[:1].strip() else x for x in lines]

    def _actions(self) -> list[str]:
        about, lines = self._about, []
        for index, (name, variety) in enumerate(zip(about.acted, about.variety, strict=True)):
            if about.choices:
                shares = zip(about.choices, self._rows.moves.mean(axis=0), strict=True)
                each = (
                    f"{about.first_choice + i} is {x!r} ({n:.0%})"
                    for i, (x, n) in enumerate(shares)
                )
                lines.append(f"{name}: action {', '.join(each)}.")
                how = (
                    f"It departs from the operator's usual choice up to {variety:.0%} of the time."
                )
            else:
                low, high = (side[index] for side in about.bounds)
                lines.append(f"{name}: from {low:.4g} to {high:.4g}.")
                how = f"It varies by ±{variety * (high - low) / 2:.2g} beyond the operator's rule."
            if name in unvaried(about):
                how = "It follows from the readings, so the log cannot show what another would do."
            lines[-1] += f" {how}"
        return lines

    def draw(self) -> Any:
        from matplotlib.figure import Figure

        count = len(self.names)
        shown = sorted(
            {*range(min(count, _DRAWN_COLUMNS - 2)), *range(len(self._about.observed), count)}
        )
        episodes = min(self.true.shape[1], _DRAWN_EPISODES)
        figure = Figure((11, 0.9 + 1.6 * len(shown)), layout="constrained")
        grid = figure.subplots(len(shown), episodes, squeeze=False, sharex=True, sharey="row")
        for panels, column in zip(grid, shown, strict=True):
            panels[0].set_ylabel(textwrap.fill(self.names[column], 16))
            for episode, axes in enumerate(panels):
                own = (self._is_real[:, episode], episode, column)
                axes.plot(self.true[own], color="0.35", lw=1, label="the log")
                axes.plot(self.predicted[own], color="C1", lw=1.6, label="the simulator")
        grid[0, 0].legend(frameon=False)
        figure.suptitle("Held-out episodes, predicted from their first row and their actions alone")
        figure.supxlabel("steps", fontsize="small")
        return figure
