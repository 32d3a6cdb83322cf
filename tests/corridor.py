"""An environment with arguments, wrappers for it, and a vector form. Workers import this."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Corridor(gymnasium.Env):
    """Shows (time, the episode's length), and pays `pay` a step. Odd lengths are time limits."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = spaces.Box(-99, 99, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=3, pay=1.0, spread=0, render_mode=None):
        if length < 1:
            raise ValueError("too short")
        self.length, self.pay, self.spread, self.render_mode = length, pay, spread, render_mode
        self.shown, self.resets, self.is_closed = np.zeros(2, np.float32), 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        self.shown[:] = 0, self.length + self.np_random.integers(self.spread + 1)
        return self.shown, {}

    def step(self, action):
        self.shown[0] += 1
        time, length = self.shown.tolist()
        ended, is_odd = time >= length, length % 2 == 1
        info = {"is_success": not is_odd, "time": time, "cost": 0.5, "note": "text", "gap": np.nan}
        info |= {"bump": 1} if time == 4 else {}
        return self.shown, self.pay, ended and not is_odd, ended and is_odd, info

    def render(self):
        return np.full((8, 8, 3), self.pay, np.uint8)

    def close(self):
        self.is_closed = True


class Widened(gymnasium.ObservationWrapper):
    """Appends a number to the observation."""

    def __init__(self, env, extra=7.0):
        super().__init__(env)
        self.extra = extra
        self.observation_space = spaces.Box(-99, 99, (env.observation_space.shape[0] + 1,))

    def observation(self, observation):
        return np.append(observation, self.extra).astype(np.float32)


class Turned(gymnasium.ActionWrapper):
    def action(self, action):
        return -action


def forgetful(env):
    Widened(env)


def copying(env):
    """In SAME_STEP mode, Gymnasium lets a reset write over an array that is reused."""
    return gymnasium.wrappers.TransformObservation(env, np.copy, env.observation_space)


def corridors(mode="NEXT_STEP", count=4, is_opaque=False, **arguments):
    """An opaque one cannot be known to reset single copies, as a simulator's own cannot."""
    makers = [lambda: copying(Corridor(**{"spread": 4, **arguments}))] * count
    env = SyncVectorEnv(makers, autoreset_mode=AutoresetMode[mode])
    return gymnasium.vector.VectorWrapper(env) if is_opaque else env
