import random

import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation

from agents import PPOAgent
from agents.collect import resumable_env
from agents.envs.reseeding import takes_plain_resets
from agents.envs.source import EnvSource
from agents.spaces.observations import ObservationLayout
from tests.probes import Cartridge, Counting, Drift
from tests.small import assert_same, small


def loads_in(agent):
    Cartridge.loads = 0
    return agent.learn().history["episodes"][-1], Cartridge.loads


def test_most_resets_have_no_seed(eager, monkeypatch):
    keys = {"environment": Cartridge, "total_steps": 96, "normalize_observations": False}
    keys |= {"normalize_rewards": False}
    assert loads_in(small(**keys)) == (32, 3)
    assert loads_in(small(**keys, reseed_interval=1)) == (32, 33)
    monkeypatch.setattr(
        resumable_env, "_MOST_UNSEEDED", 10
    )  # long episodes would be dear to replay
    assert loads_in(small(**keys)) == (32, 9)


@pytest.mark.parametrize(
    "keys", [{}, {"workers": 2}, {"random_start_actions": 3, "clip_eplength": 2}]
)
def test_the_resume_is_still_exact(eager, tmp_path, caplog, keys):
    keys = keys | {"environment": Cartridge, "num_envs": 2, "reseed_interval": 5}
    straight = small(**keys, total_steps=96)
    straight.learn()
    small(run_dir=tmp_path, **keys).learn()
    resumed = PPOAgent.resume(tmp_path, keys, quiet=True)
    resumed.learn(total_steps=64), resumed.learn(total_steps=96)
    assert_same(resumed.get_weights(), straight.get_weights())
    assert "not exact" not in caplog.text


def test_an_environment_that_draws_from_np_random_cannot_tell(eager):
    every, few = (small(reseed_interval=n, random_start_actions=2, total_steps=64) for n in (1, 16))
    every.learn(), few.learn()
    assert_same(every.get_weights(), few.get_weights())


def resetting(use_seed):
    class Env(Counting):
        def reset(self, *, seed=None, options=None):
            self.parts = [{"rng": use_seed(self, seed)}]
            return super().reset(seed=seed)

    return Env


def last(env, seed):
    env.last = env.last if seed is None else seed
    return env.last


def own_generator(env, seed):
    return env.parts[0]["rng"] if seed is None else np.random.default_rng(seed)


@pytest.mark.parametrize(
    ("environment", "verdict"),
    [
        (Drift, True),
        (Cartridge, True),
        ("Hopper-v5", True),
        (lambda: FrameStackObservation(Cartridge(), 2), True),
        (resetting(lambda env, seed: np.random.default_rng(seed)), False),
        (resetting(lambda env, seed: random.Random(seed or 42)), False),
        (resetting(lambda env, seed: env.action_space.seed(seed)), False),
        (resetting(lambda env, seed: np.random.seed(seed)), False),
        (resetting(lambda env, seed: seed % 10), False),
        (resetting(lambda env, seed: np.random.default_rng(last(env, seed))), False),
        (resetting(lambda env, seed: np.random.default_rng(last(env, seed)).random(9)), False),
        (resetting(own_generator), True),
    ],
)
def test_an_environment_that_needs_every_seed_is_found_out(environment, verdict):
    before = np.random.get_state()[1].copy()
    with EnvSource(environment).make() as env:
        assert takes_plain_resets(env, ObservationLayout(env.observation_space)) == verdict
    assert (np.random.get_state()[1] == before).all()
