"""Whether to trust a fitted simulator: its errors over whole episodes that it never saw."""

import textwrap
from typing import Any

import numpy as np

from agents.envs.fitted.dynamics import Dynamics
from agents.fitted.estimate import unvaried
from agents.fitted.playing import replay
from agents.fitted.rows import Rows

_MOST_EPISODES, _TESTED_STEPS, _DRAWN_EPISODES, _DRAWN_COLUMNS = 200, 10_000, 3, 8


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

        # An unstable plant drifts under replayed actions, however well its next step is known.
        own = np.flatnonzero(rows.is_held & rows.has_next)[:_TESTED_STEPS]
        means = dynamics.predict(rows.states[own], np.float32(rows.moves[own]))[0].mean(axis=0)
        misses = dynamics.arrays["target_center"] + dynamics.arrays["target_spread"] * means
        misses, spread = misses - rows.targets[own], dynamics.arrays["target_spread"]
        self.step_errors = np.sqrt(np.square(misses).sum(axis=0) / max(len(own), 1)) / np.where(
            spread > 0, spread, 1
        )

    def lines(self) -> list[str]:
        about, log, frames = self._about, self._rows.log, self._about.lags + 1
        lags = "Past rows predict no better than the present one."
        if about.lags:
            lags = (
                f"It reads the last {frames} rows, and so will the policy (frame_stack={frames})."
            )
        lines = [
            f"{len(log.is_last):,} rows in {log.is_last.sum():,} piece(s). An episode has "
            f"{about.length} steps, in which the operator earns {about.operator['return'][0]:.4g}.",
            *log.remarks,
            lags,
            "",
            f"The error over {self.true.shape[1]} whole episodes that were held out, from their "
            "first row and their actions. The last column is the share of one step that it misses.",
        ]
        width = max(map(len, [*self.names, "column"]))
        lines.append(f"  {'column':{width}}  simulator  nothing changes  one step")
        drifting, poor = list[str](), list[str]()
        for name, *errors in zip(
            self.names, self.errors, self.still, self.step_errors, strict=True
        ):
            error, still, of_a_step = errors if errors[1] else (0, 0, 0)
            lines.append(f"  {name:{width}}  {error:9.3g}  {still:15.3g}  {of_a_step:8.0%}")
            if error > 0.8 * still:
                (drifting if of_a_step < 0.5 else poor).append(name)
        lines += ["", *self._actions(), *_verdict(drifting, poor)]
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


def _verdict(drifting: list[str], poor: list[str]) -> list[str]:
    lines = []
    if drifting:
        lines.append(
            f"For {', '.join(drifting)} it knows the next step, but drifts over an episode. So "
            "would an unstable plant itself without feedback. For a stable one, do not trust it."
        )
    if poor:
        lines.append(
            f"It cannot predict {', '.join(poor)}. That is right for a random disturbance. "
            "Otherwise the log lacks a reading, and the simulator is not to be trusted."
        )
    return lines or ["It predicts all that changes clearly better than 'nothing changes' does."]
