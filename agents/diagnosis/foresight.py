"""What random play already shows of the findings to come."""

import numpy as np

from agents.collect.transitions import Transitions


def warnings_of(steps: Transitions) -> list[str]:
    """For steps `[T]` of one environment."""
    reward, terminated, lines = steps.reward, steps.terminated, []
    lengths = np.diff(np.flatnonzero(steps.ended), prepend=-1)
    is_early = terminated.sum() >= 3 and np.ptp(lengths) > 0
    last, others = reward[terminated], reward[~terminated]
    if is_early and others.mean() < 0 and np.median(last) < 1.2 * others.mean():
        patience = np.median(last) / others.mean()
        if patience < 100:  # the horizon of the usual γ
            lines.append(
                f"Ending early pays: a step earns {others.mean():.3g} and an end "
                f"{np.median(last):.3g}, as much as {patience:.0f} steps. If an end is a failure, "
                f"charge more for it, or set step_bonus={-2 * others.mean():.2g}."
            )
    if np.ptp(reward) == 0 and not is_early:
        lines.append(
            f"Random play never meets a reward: all {len(reward):,} steps earned {reward[0]:.4g}. "
            "An agent may need exploration_repeat, demonstrations, or rewards on the way."
        )
    if is_early and np.median(lengths) <= 3:
        lines.append(
            f"Random actions end an episode at once, after {lengths.mean():.1f} steps. An agent "
            "will see little else, so narrow the actions, lower log_std_init, or clone a rule."
        )
    return lines
