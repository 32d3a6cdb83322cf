import numpy as np
import pytest

from benchmarks.constrained.plants import Smooth
from tests.lever import PAY, Lever, columns, reusable
from tests.small import small

LIMIT, ROLLOUT = 2.7, 512
LEVER = {"environment": Lever, "num_envs": 16, "rollout": ROLLOUT, "batchsize": 128, "cg_iters": 10}
LEVER |= {"log_std_init": -2.0, "cost_limit": LIMIT, "max_kl": 0.05, "adam_critic_alpha": 1e-2}


@pytest.fixture(scope="module")
def lever():
    return reusable(small("cpo", **LEVER))


def test_it_settles_at_the_known_optimum(lever):
    agent = lever()
    logs = columns(agent.learn(total_steps=50 * ROLLOUT))
    assert logs["episode_cost"][-15:].mean() == pytest.approx(LIMIT, rel=0.05)
    np.testing.assert_allclose(agent.act(np.zeros(1)), np.sqrt(LIMIT / 10) * PAY, atol=0.08)
    assert (logs["kl"] <= 1.5 * 0.05).all() and agent.improve.trace_count == 1
    assert logs["cost_weight"][0] == 0 < logs["cost_weight"][-15:].mean()


def test_far_over_the_limit_it_gives_up_reward_for_a_pure_step_down(lever):
    agent = lever()
    agent.actor.weights[-1].assign([0.7, 0.6])
    logs = columns(agent.learn(total_steps=4 * ROLLOUT))
    assert not logs["reward_weight"].any() and (logs["step_fraction"] > 0).all()
    assert (logs["actual_improvement"] < 0).all() and (np.diff(logs["episode_cost"]) < 0).all()
    assert (np.diff(logs["margin"]) > 0).all()


def test_its_model_is_of_an_episodes_cost_in_the_environments_unit():
    """Per step, or with standardised advantages, the forecast would be off many times over."""
    keys = {
        "num_envs": 20,
        "rollout": 100 * Smooth.length,
        "batchsize": 256,
        "gae_lambda": 0,
        "cg_iters": 10,
    }
    agent = small("cpo", environment=Smooth, cost_limit=50, log_std_init=-1, **keys)
    logs = columns(agent.learn(total_steps=8 * 100 * Smooth.length))
    rise = logs["episode_cost"][-1] - logs["episode_cost"][0]
    assert rise > 1 and logs["predicted_cost_change"][:-1].sum() == pytest.approx(rise, rel=0.25)
