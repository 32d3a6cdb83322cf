"""The space of the sweep that `benchmarks.speed` times."""

from typing import Any


def space(trial: Any) -> dict[str, Any]:
    return {
        "adam_actor_alpha": trial.suggest_float("adam_actor_alpha", 1e-4, 3e-3, log=True),
        "adam_critic_alpha": trial.suggest_float("adam_critic_alpha", 1e-4, 3e-3, log=True),
        "ppo_clip": trial.suggest_float("ppo_clip", 0.1, 0.4),
    }
