"""Small tasks with sets."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.small import small

ITEM = spaces.Box(-np.inf, np.inf, (2,))
PADDED = {"sets": {"jobs": "present"}}


class Pick(gymnasium.Env):
    """Picking an item pays its first number less 100. The last option waits, and pays nothing."""

    def __init__(self, rows=4, form="padded", waits=True, fewest=0, is_box=False, filler=np.nan):
        self.rows, self.form, self.fewest, self.filler = rows, form, fewest, filler
        jobs = {
            "jobs": spaces.Box(-np.inf, np.inf, (rows, 2)),
            "present": spaces.MultiBinary(rows),
        }
        jobs = {"jobs": spaces.Sequence(ITEM)} if form == "sequence" else jobs
        self.action_space = spaces.Box(-1, 1, (1,)) if is_box else spaces.Discrete(rows + waits)
        mask = {"action_mask": spaces.MultiBinary(rows + waits)} if form == "masked" else {}
        self.observation_space = spaces.Dict(jobs | mask | {"clock": spaces.Box(0, 9, (1,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._drawn(), {}

    def step(self, action):
        reward = 0.0
        if isinstance(self.action_space, spaces.Discrete) and action < self.rows:
            assert self.allowed[action], "A row that is not real, or is forbidden, was chosen."
            reward = self.items[action, 0] - 100
        self.time += 1
        return self._drawn(), float(reward), False, self.time == 5, {"cost": 0.5}

    def _drawn(self):
        rng, rows = self.np_random, self.rows
        present = np.arange(rows) < rng.integers(self.fewest, rows + 1)
        present = present if self.form == "sequence" else rng.permutation(present)
        self.items = rng.normal((100, -3), (1, 0.01), (rows, 2)).astype(np.float32)
        self.allowed = present & ((self.items[:, 1] > -3) | (self.form != "masked"))
        seen = {"clock": np.float32([self.time])}
        if self.form == "sequence":
            return seen | {"jobs": tuple(self.items[present])}
        if self.form == "masked":  # it allows padding, which must not be chosen all the same
            seen["action_mask"] = np.append(self.allowed | ~present, 1).astype(np.int8)
        jobs = np.where(present[:, None], self.items, np.float32(self.filler))
        return seen | {"jobs": jobs, "present": present.astype(np.int8)}


def best_pick(observation):
    jobs = np.reshape(observation["jobs"], (-1, 2))
    gains = np.where(observation.get("present", 1) > 0, jobs[:, 0] - 100, -1)
    return int(gains.argmax()) if gains.max(initial=0) > 0 else 4


def picker(algorithm="ppo", form="padded", run_dir=None, env_kwargs=None, **keys):
    is_box = algorithm in ("sac", "ddpg", "td3", "lbpo")
    kwargs = {"form": form, "is_box": is_box} | (env_kwargs or {})
    own = {"max_items": 4} if form == "sequence" else PADDED | {"action_mask": form == "masked"}
    own = {k: x for k, x in own.items() if x} | ({} if is_box else {"choose_from": "jobs"})
    return small(algorithm, run_dir, **{"environment": Pick, "env_kwargs": kwargs, **own, **keys})


def experienced(*arguments, **keys):
    """It has statistics, and large random weights."""
    agent, rng = picker(*arguments, **keys), np.random.default_rng(0)
    agent.learn()
    for weight in (*agent.actor.trainable_weights, *agent.critic.trainable_weights):
        weight.assign(rng.normal(0, weight.shape[0] ** -0.5 * (weight.ndim - 1), weight.shape))
    return agent


def observation_of(items, rows=None, rng=None, filler=np.nan):
    """The items at random places among `rows`, and those places."""
    rows = rows or len(items)
    places = rng.permutation(rows)[: len(items)] if rng else np.arange(len(items))
    jobs, present = np.full((rows, 2), filler, np.float32), np.zeros(rows, np.int8)
    jobs[places], present[places] = items, 1
    return {"clock": np.float32([2]), "jobs": jobs, "present": present}, places


def some_items(rng, count):
    return rng.normal((100, -3), (1, 0.01), (count, 2)).astype(np.float32)
