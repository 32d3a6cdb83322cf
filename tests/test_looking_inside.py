"""`agent.value` and `agent.action_distribution`."""

import numpy as np
import pytest
from gymnasium import spaces

from agents.errors import UsageError
from tests.beta import Beta
from tests.corridor import Corridor
from tests.shipping import samples, seasoned
from tests.small import small, small_cfg

BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", {"rollout": 64, "epochs": 10, "total_steps": 1920, "vest_clip": None}),
        ("td3", {"transitions_per_step": 1, "block_steps": 50, "total_steps": 800, "tau": 0.5}),
    ],
)
def test_the_value_is_the_discounted_return_in_the_environments_units(algorithm, keys):
    keys |= {
        "gamma": 0.5,
        "hidden_sizes": (32,),
        "adam_critic_alpha": 0.01,
        "normalize_rewards": True,
    }
    agent = small(algorithm, environment=lambda: Corridor(2, pay=100), **keys)
    agent.learn()
    assert agent.value([0, 2]) == pytest.approx(150, abs=8)
    assert agent.value([[0, 2], [1, 2]]).tolist() == pytest.approx([150, 100], abs=8)


def test_the_distribution_is_that_of_the_policys_samples(eager):
    parts = {"a": spaces.Box(10, 30, (2, 1)), "b": spaces.Discrete(3, start=5)}
    parts |= {"c": spaces.MultiDiscrete([2, 3]), "d": spaces.MultiBinary(2)}
    agent = seasoned(spaces=(BOX, spaces.Dict(parts)), log_std_init=-3)
    agent.actor.layers[-1].kernel.assign(0.3 * agent.actor.layers[-1].kernel)
    (seen,) = samples(BOX, 1)
    drawn = agent.policy().predict([seen] * 20_000, rng=np.random.default_rng(0))
    found = agent.action_distribution(seen)
    for name in "abd":
        np.testing.assert_allclose(found[name].mean(), drawn[name].mean(axis=0), atol=0.02)
        np.testing.assert_allclose(found[name].stddev(), drawn[name].std(axis=0), atol=0.02)
    shares = np.bincount(drawn["c"][:, 1]) / 20_000
    np.testing.assert_allclose(found["c"][1].probs_parameter(), shares, atol=0.02)
    assert agent.action_distribution([seen] * 4)["a"].batch_shape == (4, 2, 1)


def test_a_head_from_outside_and_a_deterministic_actor(eager):
    from agents import PPOAgent

    agent = type("BetaPPO", (PPOAgent,), {"action_heads": (Beta,)})(small_cfg())
    drawn = agent.policy().predict([[5, 5, 5]] * 20_000, rng=np.random.default_rng(0))
    found = agent.action_distribution([5, 5, 5]).sample(20_000, seed=(0, 0))
    np.testing.assert_allclose(
        np.percentile(found, [10, 90], 0), np.percentile(drawn, [10, 90], 0), atol=0.05
    )
    agent = seasoned("ddpg", noise_sigma=0.25)
    found = agent.action_distribution([5, 5, 5])
    np.testing.assert_allclose(
        [found.mean(), found.stddev()], [agent.act([5, 5, 5]), [0.5, 0.5]], atol=1e-5
    )


def test_it_reads_the_frames_of_act_and_does_not_move_them(eager):
    agent = seasoned(spaces=(BOX, spaces.Box(-np.inf, np.inf, (1,))), frame_stack=3)
    for seen in samples(BOX, 4):
        agent.value(seen)
        np.testing.assert_allclose(
            agent.action_distribution(seen).mean(), agent.act(seen), atol=1e-5
        )


@pytest.mark.parametrize(
    ("seen", "said"),
    [
        ({"a": [0, 7], "b": 1}, "['a'] is [0 7], which is out of range"),
        ({"a": [0, 0, 0], "b": 1}, "instead of (2,): [0 0 0]"),
        ({"a": [0, np.nan], "b": 1}, "nan]"),
        ({"a": [0, 0], "b": 3}, "['b'] is 3, which is out of range"),
    ],
)
def test_an_observation_outside_the_space_is_named_with_the_space(seen, said):
    agent = seasoned(spaces=(spaces.Dict(a=BOX, b=spaces.Discrete(3)), BOX))
    for look in (agent.value, agent.action_distribution):
        with pytest.raises(UsageError, match=r"value of (Box\(-1|Discrete\(3)") as caught:
            look(seen)
        assert said in str(caught.value)
