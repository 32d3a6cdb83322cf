"""Tiny games with known answers."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from tests.small import small


class Nim(AECEnv):
    """Take one or two stones, and win with the last. Whoever leaves a multiple of three wins.

    A seat sees the stones, and its own number. With `again`, taking two gives another move.
    """

    metadata = {"render_modes": ["rgb_array"]}
    possible_agents = ["a", "b"]

    def __init__(self, again=False, stones=(4, 9), render_mode=None):
        self.again, self.range, self.render_mode = again, stones, render_mode

    def observation_space(self, agent):
        own = {"stones": spaces.Discrete(9), "seat": spaces.Box(0, 1, (1,))}
        return spaces.Dict(own | {"action_mask": spaces.MultiBinary(2)})

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "a"
        self.stones = int(np.random.default_rng(seed).integers(*self.range))
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        mask = np.int8([self.stones >= 1, self.stones >= 2])
        return {"stones": self.stones, "seat": np.float32([agent == "b"]), "action_mask": mask}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self.stones -= action + 1
        assert self.stones >= 0, "A forbidden move was made."
        if not self.stones:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        if not (self.again and action):
            self.agent_selection = "b" if mover == "a" else "a"
        return None

    def render(self):
        return np.full((8, 8, 3), 20 * self.stones, np.uint8)


def perfect(observation):
    return int(observation["stones"] % 3 == 2)


def greedy(observation):
    """It takes two, also where there is one."""
    return 1


class Shift(ParallelEnv):
    """Six steps. `early` leaves after two, and `late` joins after three.

    A seat sees its number and the time. It is paid 1 for acting as the state's secret asks.
    """

    metadata = {}
    possible_agents = ["always", "early", "late"]
    state_space = spaces.Box(0, 1, (1,))

    def __init__(self, is_box=False, late_sees=2):
        self.is_box, self.late_sees = is_box, late_sees

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1, self.late_sees if agent == "late" else 2))

    def action_space(self, agent):
        return spaces.Box(0, 1, (1,)) if self.is_box else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["always", "early"], 0
        self.secret = np.random.default_rng(seed).random()
        return self._seen(self.agents), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.time += 1
        rewards = {agent: float(np.sum(action)) + self.secret for agent, action in actions.items()}
        ends = {agent: agent == "early" and self.time == 2 for agent in actions}
        cuts = dict.fromkeys(actions, self.time == 6)
        self.agents = [x for x in self.agents if not (ends[x] or cuts[x])]
        self.agents += ["late"] * (self.time == 3)
        return self._seen({*actions, *self.agents}), rewards, ends, cuts, {}

    def state(self):
        return np.float32([self.secret])

    def _seen(self, agents):
        own = {x: np.float32([self.possible_agents.index(x) + 1, self.time]) for x in agents}
        return {x: np.resize(seen, self.observation_space(x).shape) for x, seen in own.items()}


def player(algorithm="ppo", game="Nim", run_dir=None, **keys):
    cfg = {"environment": f"tests.games.games:{game}", "eval_interval": None, "num_envs": 4}
    return small(algorithm, run_dir, **cfg | keys)
