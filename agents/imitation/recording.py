"""Playing a controller, and keeping its steps."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np

from agents.acting.controller import BadAction, Controller
from agents.envs.checked import checked_reset, failure, finite_number
from agents.envs.masks import masking_of
from agents.errors import UsageError
from agents.imitation.npz import LABELS, Recording, arrays_of


def record_episodes(
    controller: Controller,
    env: gymnasium.Env[Any, Any],
    seeds: Iterable[int],
    max_steps: float,
    total_steps: float = math.inf,
    driver: Callable[[Any, Any, Any, bool], Any] | None = None,
) -> Recording:
    """An episode for each seed, until `total_steps`.

    `driver(observation, mask, label, is_first)` acts in the controller's place.
    """
    masking, rows = masking_of(env), defaultdict[str, list[Any]](list)

    def keep(stem: str, space: Any, value: Any) -> None:
        for name, array in arrays_of(stem, space, value).items():
            rows[name].append(array)

    for episode, seed in enumerate(seeds):
        if len(rows["rewards"]) >= total_steps:
            break
        step = 0
        try:
            observation = checked_reset(env, seed)
            controller.reset()
            for step in itertools.count(1):
                keep("observations", env.observation_space, observation)
                if (mask := masking and masking.present_mask()) is not None:
                    rows["action_masks"].append(mask)
                action = controller(observation, mask)
                if driver:
                    keep(LABELS, env.action_space, action)
                    action = driver(observation, mask, action, step == 1)
                keep("actions", env.action_space, action)
                observation, reward, terminated, truncated, _ = env.step(action)
                rows["rewards"].append(finite_number("reward", reward))
                truncated = truncated or step >= max_steps or len(rows["rewards"]) >= total_steps
                rows["terminations"].append(bool(terminated))
                rows["truncations"].append(bool(truncated))
                if terminated or truncated:
                    break
            keep("last_observations", env.observation_space, observation)
        except BadAction as error:
            raise UsageError(f"At step {step} of episode {episode}: {error}") from error.__cause__
        except Exception as error:
            place = f"The environment failed at step {step} of the controller's episode {episode}"
            raise failure(place, error) from error
    return {name: np.array(values) for name, values in rows.items()}
