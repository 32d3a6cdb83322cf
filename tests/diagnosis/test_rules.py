"""Each rule on columns that are made up, in several units and with several draws of noise."""

from pathlib import Path

import numpy as np
import pytest

from agents.diagnosis.case import Case
from agents.diagnosis.rules import RULES, findings
from agents.results import Run

ROWS = 100
TIME = np.linspace(0, 1, ROWS)
LEARNED = np.minimum(3 * TIME, 1)
FLAT = np.zeros(ROWS)


def case(seed, unit, returns, noise=0.05, keys=None, evidence=None, **columns):
    """`columns` are in the reward's unit if they hold a reward or a value."""
    rng = np.random.default_rng(seed)
    columns = {"episode_length": 50} | columns
    columns = {k.replace("__", "/"): FLAT + x for k, x in columns.items()}
    for name in {"episode_last_reward", "episode_return_std", "mean_q"} & columns.keys():
        columns[name] = unit * columns[name]
    columns["episode_return"] = unit * (returns + noise * rng.normal(size=ROWS))
    columns |= {"step": 100.0 * np.arange(1, ROWS + 1), "episodes": 4.0 * np.arange(1, ROWS + 1)}
    config = {"total_steps": 100 * ROWS, "gamma": 0.99, "normalize_rewards": True} | (keys or {})
    return Case(Run(Path(), "ppo", config, columns), evidence or {})


SHRINKING = {"episode_length": 30 - 25 * LEARNED, "episode_terminated": 1}
SAFE, LOSS = {"cost_limit": 10}, "critic_losses__value_loss"
CASES = {
    "learned": ([], LEARNED, {}),
    "learned, with an offset": ([], 1e4 + LEARNED, {}),
    "flat": (["no_progress"], FLAT, {}),
    "fell": (["worse_than_start"], -LEARNED, {}),
    "rose and fell": (["collapsed"], np.sin(3 * TIME), {}),
    "dipped and came back": ([], LEARNED - (abs(TIME - 0.45) < 0.05), {}),
    "rising": (["still_improving"], TIME, {}),
    "constant": (["never_rewarded"], FLAT - 200, {"noise": 0}),
    "constant means": (["no_progress"], FLAT - 200, {"noise": 0, "episode_return_std": 1}),
    "a harder stage": ([], -LEARNED, {"keys": {"env_schedules": {"size": 3}}}),
    "fails sooner": (["ends_early"], 25 * LEARNED - 39, SHRINKING | {"episode_last_reward": -10}),
    "arrives sooner": ([], 25 * LEARNED - 30, SHRINKING | {"episode_last_reward": -1}),
    "wins sooner": ([], 25 * LEARNED - 26, SHRINKING | {"episode_last_reward": 3}),
    "quits, in an old run": (["ends_early"], LEARNED - 11, {"episode_length": 3 - 2 * LEARNED}),
    "loss explodes": (["values_diverge"], LEARNED, {LOSS: 10 ** (9 * TIME)}),
    "loss rises from nothing": ([], LEARNED, {LOSS: 10 ** (9 * TIME - 9)}),
    "values leave their range": (
        ["values_diverge"],
        LEARNED,
        {LOSS: 0, "mean_q": 1e3 * TIME, "keys": {"normalize_rewards": False}},
    ),
    "values fit": ([], LEARNED, {LOSS: 0, "mean_q": TIME, "keys": {"normalize_rewards": False}}),
    "bang-bang": ([], LEARNED, {"actions_at_bound": LEARNED}),
    "stuck": (
        ["actions_saturated"],
        LEARNED,
        {"actions_at_bound": LEARNED, "evidence": {"at_bounds": np.array([[0], [0.99]])}},
    ),
    "all noise": (["actions_saturated"], LEARNED, {"actions_at_bound": 0.95}),
    "over": (["over_limit"], LEARNED, {"keys": SAFE, "episode_cost": 14 * LEARNED}),
    "at the limit": ([], LEARNED, {"keys": SAFE, "episode_cost": 10 * LEARNED}),
    "gave up return for safety": ([], -LEARNED, {"keys": SAFE, "episode_cost": 30 - 21 * LEARNED}),
    "one of two is over": (
        ["over_limit"],
        LEARNED,
        {"keys": {"cost_limit": {"a": 1, "b": 90}}, "episode_cost__a": 2, "episode_cost__b": 0},
    ),
    "held back": (["limit_unused"], LEARNED, {"keys": SAFE, "episode_cost": 1, "multiplier": 5}),
    "a loose limit": ([], LEARNED, {"keys": SAFE, "episode_cost": 1, "multiplier": 0}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_findings_do_not_depend_on_the_unit_or_on_the_draw(name):
    expected, returns, options = CASES[name]
    for seed, unit in enumerate([1e-6, 1, 1e6] * 3):
        assert list(findings(case(seed, unit, returns, **options))) == expected


def test_a_fall_counts_by_the_runs_own_noise():
    assert list(findings(case(0, 1, -LEARNED, noise=10))) == ["no_progress"]


def test_a_gain_under_the_spread_of_episodes_is_seen():
    def alarms(returns, **keys):
        cases = (case(seed, 1, returns, 0.2, keys, episode_return_std=0.35) for seed in range(100))
        return sum("no_progress" in findings(x) for x in cases)

    assert alarms(np.minimum(10 * TIME, 1)) == 0 and alarms(FLAT) >= 98
    assert alarms(np.minimum(10 * TIME, 1), normalize_observations=False) > 0


def test_one_wild_episode_at_the_end_does_not_hide_a_gain():
    assert "no_progress" not in findings(case(0, 1, LEARNED + 9 * (TIME == 1)))


def test_the_first_policy_is_the_start_if_it_is_known():
    first = {"first": np.array([[-5.0, 50], [-5.1, 50], [-4.9, 50]])}
    assert not findings(case(0, 1, FLAT, evidence=first))


def test_the_keys_undo_the_cause():
    keys = {"adam_actor_alpha": 1e-7, "normalize_observations": False}
    found = findings(case(0, 1, FLAT, keys=keys, optimizer__actor_lr=1e-7))["no_progress"]
    assert found.keys == {"adam_actor_alpha": 5e-4, "normalize_observations": True}
    assert "1e-07 is too small" in found.advice
    _, returns, options = CASES["fails sooner"]
    assert findings(case(0, 1, returns, **options))["ends_early"].keys == {"step_bonus": 2.0}


def test_the_page_has_the_findings_in_their_order():
    page = (Path(__file__).parents[2] / "docs/it_does_not_learn.md").read_text("utf-8")
    assert [x[4:-1] for x in page.splitlines() if x.startswith("## `")] == list(RULES)
