import gc
import threading
import traceback

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import agents
from agents.cli.train import main as train
from agents.envs import from_callback
from tests.small import assert_same, small

SPACES = Box(-np.inf, np.inf, (1,)), Discrete(3)


def queueing(decide, seed):
    rng, waiting, reward = np.random.default_rng(seed), 0, 0.0
    for time in range(7):
        waiting += rng.poisson(1) - decide(np.float32([waiting]), reward, info={"time": time})
        reward = -abs(waiting)
    return np.float32([waiting]), reward, waiting > 0


def make():
    return from_callback(queueing, *SPACES)


def silent():
    return from_callback(lambda decide, seed: (np.zeros(1), 0, True), *SPACES)


def test_each_action_gets_the_reward_that_follows_it():
    env, arrivals = make(), np.random.default_rng(5).poisson(1, 7).cumsum()
    assert env.reset(seed=5) == ([0], {"time": 0})
    steps = [env.step(1) for _ in range(7)]
    assert [x[1] for x in steps] == (-abs(arrivals - np.arange(1, 8))).tolist()
    assert [x[2:4] for x in steps] == [(False, False)] * 6 + [(arrivals[-1] > 7, arrivals[-1] <= 7)]


def test_an_abandoned_episode_unwinds_and_leaves_no_thread():
    unwound, before = [], set(threading.enumerate())

    def simulate(decide, seed):
        try:
            while True:
                try:  # noqa: SIM105
                    decide(np.zeros(1), 0)
                except Exception:
                    pass
        finally:
            unwound.append(seed)

    env = from_callback(simulate, *SPACES)
    for seed in range(3):
        env.reset(seed=seed)
    env.close()
    env.reset(seed=3)
    del env
    gc.collect()
    assert unwound == [0, 1, 2, 3] and set(threading.enumerate()) <= before


def test_an_exception_has_the_simulators_traceback():
    def broken(decide, seed):
        return 1 / decide(np.zeros(1), 0)

    (env := from_callback(broken, *SPACES)).reset()
    with pytest.raises(ZeroDivisionError) as caught:
        env.step(0)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "broken"


def test_a_simulator_that_never_decides_is_bad_usage(in_tmp, capsys):
    assert train("ppo", ["--env", f"{__name__}:silent", "--run-dir", "run"]) == 2
    assert "without calling decide" in capsys.readouterr().err and not (in_tmp / "run").exists()


@pytest.mark.long
def test_workers_and_a_resume_change_no_bit(tmp_path):
    keys = {"environment": "tests.envs.test_callback:make", "num_envs": 2}
    with small(**keys, total_steps=64) as whole, small("ppo", tmp_path, **keys, workers=2) as first:
        whole.learn()
        first.learn()
    with agents.PPOAgent.resume(tmp_path, {"total_steps": 64, "workers": 0}, quiet=True) as resumed:
        resumed.learn()
    assert_same(whole.get_weights(), resumed.get_weights())
