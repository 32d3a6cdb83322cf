"""The rules that turn what is known of a task into keys."""

import itertools
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

import agents
from agents.config import LinearSchedule, with_default
from agents.config.defaults import Glimpse, worked_out
from agents.errors import UsageError
from agents.ppo import PPOConfig

TUNED = ["ppo", "trpo", "sac", "td3", "ddpg", "dqn"]


def config_for(algorithm, seen=None, *, images=False, copies=True, actions=1, **keys):
    kind = agents.agent_class(algorithm).Config if isinstance(algorithm, str) else algorithm
    config = kind.from_dict({"environment": "CartPole-v1", **keys})
    facts = SimpleNamespace(glimpse=seen or Glimpse(), has_images=images, action_size=actions)
    facts.has_independent_copies = copies
    return replace(config, **worked_out(config, config.settled(keys), facts))


@pytest.mark.parametrize(
    ("algorithm", "seen", "gamma"),
    [
        ("ppo", Glimpse(), 0.99),
        ("ppo", Glimpse(1), 0.95),
        ("ppo", Glimpse(50), 0.98),
        ("ppo", Glimpse(50, is_late=True), 0.99),
        ("ppo", Glimpse(10_000), 0.99),
        ("dqn", Glimpse(1000, ends_early=True), 0.995),
        ("sac", Glimpse(1000, ends_early=True), 0.99),
        ("ppo", Glimpse(1000, ends_early=True, patience=100), 0.96),
        ("td3", Glimpse(200), 0.975),
        ("ddpg", Glimpse(1000, ends_early=True), 0.99),
        ("ddpg", Glimpse(100, is_late=True), 0.995),
    ],
)
def test_the_discount_follows_the_episodes(algorithm, seen, gamma):
    config = config_for(algorithm, seen)
    assert config.gamma == gamma


@pytest.mark.parametrize("algorithm", TUNED)
def test_every_rule_gives_a_valid_value_and_yields_to_the_user(algorithm):
    glimpses = [Glimpse(), Glimpse(1, is_late=True), Glimpse(10**6, 1e9), Glimpse(9, patience=2.1)]
    for seen, steps in itertools.product(glimpses, [1, 777, 10**5, 10**9]):
        config = config_for(algorithm, seen, total_steps=steps)
        keys = {name: getattr(config, name) for name in config.rules_by_task()}
        assert {k: config.rules()[k].check(k, x) for k, x in keys.items()} == keys
        other = config_for(algorithm, Glimpse(300, 80), total_steps=50_000, **keys)
        assert {name: getattr(other, name) for name in keys} == keys


@pytest.mark.parametrize(
    ("keys", "length", "copies", "expected"),
    [
        ({}, 100, True, (8, 2048)),
        ({}, 100, False, (1, 2048)),
        ({"total_steps": 50_000}, 100, True, (8, 256)),
        ({"total_steps": 100_000}, 10_000, True, (2, 2048)),
        ({"rollout": 1001}, 100, True, (7, 1001)),
        ({"rollout": 40}, 100, True, (1, 40)),
        ({"num_envs": 3}, 100, True, (3, 2049)),
        ({"workers": 2}, 100, True, (8, 2048)),
        ({"workers": 16}, 100, True, (16, 2048)),
    ],
)
def test_the_copies_share_the_rollout_evenly(keys, length, copies, expected, caplog):
    config = config_for("ppo", Glimpse(length), copies=copies, **keys)
    assert (config.num_envs, config.rollout) == expected and not caplog.text


@pytest.mark.parametrize(
    ("seen", "steps"),
    [
        (Glimpse(1000, 200), {"ppo": 8, "td3": 20, "sac": 20, "dqn": 20}),
        (Glimpse(1000, 200, ends_early=True), {"ppo": 1, "td3": 1, "sac": 20}),
        (Glimpse(50, 200), {"ppo": 1, "sac": 5}),
        (Glimpse(1000, 2), {"ppo": 1, "td3": 1, "sac": 1, "dqn": 1}),
    ],
)
def test_noise_lasts_longer_on_a_slow_plant(seen, steps):
    assert {name: config_for(name, seen).exploration_repeat for name in steps} == steps


def test_credit_reaches_less_far_where_nothing_has_inertia():
    quick = Glimpse(50, has_inertia=False)
    assert config_for("ppo", quick).gae_lambda == 0.8
    others = [config_for("ppo", replace(quick, is_late=True)), config_for("trpo", Glimpse(50))]
    assert {x.gae_lambda for x in [*others, config_for("ppo", quick, images=True)]} == {0.95}


@pytest.mark.parametrize("algorithm", TUNED)
def test_the_policy_settles_as_a_run_of_any_length_ends(algorithm):
    for steps in (3000, 5_000_000):
        config = config_for(algorithm, total_steps=steps)
        first, middle, last = (config.settings_at(x) for x in (0, steps // 2, steps))
        name = config.policy_rate
        assert first[name] == pytest.approx(2 * middle[name]) and last[name] == 0 < first[name]


def test_dqn_explores_for_a_fifth_of_the_run():
    config = config_for("dqn", total_steps=500_000)
    rates = [config.settings_at(step)["exploration_rate"] for step in (0, 50_000, 100_000)]
    assert rates == pytest.approx([1, 0.51, 0.02])


@pytest.mark.parametrize(
    "keys",
    [
        {"tau": 0.01},
        {"critic_layer_norm": True},
        {"critic_model": lambda *_: None},
        {"encoder_model": lambda *_: None},
        {"demonstrations": "shown.npz"},
        {"images": True},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_sac_keeps_its_targets_where_a_key_needs_them(keys):
    config = config_for("sac", **keys)
    assert config.critic_layer_norm and not config.critic_batch_norm
    assert config_for("sac").critic_batch_norm and not config_for("sac").critic_layer_norm


def test_sac_grows_with_its_actions():
    few, many = (config_for("sac", actions=count) for count in (2, 6))
    assert (few.hidden_sizes, few.target_entropy) == ((128, 128), -1)
    assert (many.hidden_sizes, many.target_entropy) == ((256, 256), -3)


def test_batch_norm_is_refused_beside_a_critic_of_ones_own():
    with pytest.raises(UsageError, match="critic_batch_norm does not work with critic_model"):
        config_for("sac", critic_batch_norm=True, critic_model=lambda *_: None)
    with pytest.raises(UsageError, match="Leave out tau"):
        config_for("sac", critic_batch_norm=True, tau=0.5)


@pytest.mark.parametrize("algorithm", ["ppo", "sac", "ppo_lagrangian"])
def test_learning_rate_sets_both_rates_and_either_wins(algorithm):
    line = LinearSchedule(0.01, 0.001)
    both = config_for(algorithm, learning_rate=line)
    one = config_for(algorithm, learning_rate=line, adam_critic_alpha=0.5)
    assert both.adam_actor_alpha == both.adam_critic_alpha == one.adam_actor_alpha == line
    assert one.adam_critic_alpha == 0.5


@pytest.mark.parametrize("algorithm", ["trpo", "dqn", "lbpo", "cpo"])
def test_learning_rate_is_the_critics_where_there_is_no_other(algorithm):
    assert config_for(algorithm, learning_rate=0.02).adam_critic_alpha == 0.02


def test_a_subclass_keeps_the_default_that_it_declares():
    @dataclass(frozen=True, kw_only=True)
    class Own(PPOConfig):
        rollout: int = with_default(PPOConfig, "rollout", 96)

    config = config_for(Own, Glimpse(50))
    assert (config.rollout, config.num_envs, config.gamma) == (96, 3, 0.98)
