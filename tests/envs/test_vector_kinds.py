"""Where a vector environment would give wrong results, it is mended or refused."""

import os
import signal
from collections import namedtuple

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from agents import evaluate_policy
from agents.errors import RunError, UsageError
from tests.corridor import Corridor, corridors
from tests.small import rollout, small

pytestmark = pytest.mark.usefixtures("eager")
SAME_STEP = {"autoreset_mode": AutoresetMode.SAME_STEP}


class Priced(Corridor):
    def __init__(self, price):
        super().__init__()
        self.price = price

    def step(self, action):
        return *super().step(action)[:4], {"cost": self.price, "share": self.price}


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("first", [0, False, np.int8(0)])
def test_no_copy_is_rounded_to_the_first_ones_type(kind, first):
    agent = small("cpo", environment=lambda: kind([lambda x=x: Priced(x) for x in (first, 0.7)]))
    batch, _ = rollout(agent)
    assert batch.cost.T.tolist() == [[0] * 8, [0.7] * 8]
    assert {figures["share"] for figures in agent.rollouts.final_infos} == {0, 0.7}


def test_a_reset_does_not_write_over_the_last_observation():
    batch, _ = rollout(small(environment=SyncVectorEnv([Corridor] * 2, **SAME_STEP)))
    assert batch.truncated.any() and (batch.next_observation[0][batch.truncated] == 3).all()
    with pytest.raises(UsageError, match="reuse their observation's array"):
        small(environment=lambda: AsyncVectorEnv([Corridor] * 2, **SAME_STEP))

    class Careless(VectorWrapper):
        def step(self, actions):
            seen, *rest, info = self.env.step(actions)
            return seen, *rest, info | ({"final_obs": list(seen)} if "final_obs" in info else {})

    with pytest.raises(RunError, match="the very array that the reset wrote to"):
        rollout(small(environment=Careless(corridors("SAME_STEP")), rollout=64))


def test_ctrl_c_leaves_the_copies_processes_to_their_parent():
    env = AsyncVectorEnv([Corridor] * 2)
    (agent := small(environment=env)).learn(16)
    for process in env.processes:
        os.kill(process.pid, signal.SIGINT)
    assert agent.learn(32).history["episode_length"] == [3]
    agent.close(), env.close()


def test_a_pool_that_takes_its_seed_when_it_is_made_gets_ours():
    """It stands in for EnvPool, which `benchmarks.real_tasks` runs."""

    class Spec:
        def __init__(self, config):
            self.config = config

    class Pool(VectorWrapper):
        __module__ = "envpool.classic"
        spec = None
        unwrapped = property(lambda self: self)

        def __init__(self, spec):
            super().__init__(corridors(spread=20))
            self.spec, self.rng = spec, np.random.default_rng(spec.config.seed)

        def reset(self, seed=None):
            return self.env.reset(seed=int(self.rng.integers(10**6)))

    def make():
        return Pool(Spec(namedtuple("Config", "seed")(42)))

    keys = {"environment": make, "eval_interval": 16, "total_steps": 48}
    assert len(set(small(**keys).learn().history["eval_length"])) == 1
    agent = small(environment=make)
    assert evaluate_policy(agent, seed=1).mean_return != evaluate_policy(agent, seed=2).mean_return


def atari(reward_clipping=True, batch_size=4):
    env = corridors()
    env.__class__ = type("AtariVectorEnv", (SyncVectorEnv,), {"__module__": "ale_py.vector_env"})
    env.batch_size = batch_size
    return env


def test_ales_own_must_give_raw_rewards_and_step_every_copy():
    with pytest.raises(UsageError, match="reward_clipping=False"):
        small(environment=atari)
    with pytest.raises(UsageError, match="Leave out batch_size"):
        small(environment=atari, env_kwargs={"batch_size": 2, "reward_clipping": False})
    assert small(environment=atari, env_kwargs={"reward_clipping": False}).config.num_envs == 4


@pytest.mark.parametrize("keys", [{"environment": Corridor}, {"environment": corridors}])
def test_a_misspelt_attribute_is_refused(keys):
    agent = small(**keys)
    with pytest.raises(UsageError, match="'lenght'"):
        agent.call_envs("set_wrapper_attr", "lenght", 5)
    agent.call_envs("set_wrapper_attr", "length", 5)
    assert set(agent.call_envs("length")) == {5}
