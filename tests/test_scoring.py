import json
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.wrappers import TimeLimit
from scipy import stats

from agents import PPOAgent, evaluate, evaluate_policy, export_policy, load_policy
from agents.collect.scores import margin, with_interval
from agents.errors import UsageError
from agents.jobs.job import closing_lines
from agents.spaces.actions import FlatActions
from tests.corridor import Corridor, Turned, Widened
from tests.lever import Lever
from tests.probes import Drift, Mimic, is_member, random_space
from tests.shipping import episode_return, samples, seasoned
from tests.small import assert_same, small, small_cfg

pytestmark = pytest.mark.usefixtures("eager", "in_tmp")


def steady(observation):
    return [1, 1]


def as_json(capsys, *arguments):
    assert evaluate.main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_one_seed_is_the_same_episodes_for_every_kind_of_source(capsys):
    agent = seasoned()
    folder = agent.save_model("run")
    # As the docs give them.
    sequences = [np.random.SeedSequence(7, spawn_key=(4, episode)) for episode in range(3)]
    seeds = [int(sequence.generate_state(1)[0]) >> 1 for sequence in sequences]
    expected = [episode_return(agent.act, Drift(), seed) for seed in seeds]
    sources = [(agent,), (agent.policy(),), (folder,), (str(folder),), (load_policy(folder),)]
    sources += [(agent.act, env) for env in (Drift, Drift(), "tests.probes:Drift", agent)]
    for source in sources:
        result = evaluate_policy(*source, episodes=3, seed=7)
        assert result.returns.tolist() == pytest.approx(expected) and result.seeds == seeds
    assert as_json(capsys, folder, "--episodes=3", "--seed=7")["mean_return"] == result.mean_return


def test_each_episodes_figures_and_the_environments_own_description():
    keys = {
        "env_kwargs": {"length": 4},
        "env_wrappers": [Widened],
        "info_aggregates": {"time": "sum"},
    }
    agent = small(environment=Corridor, **keys)
    for source in (agent, agent.save_model("run")):
        result = evaluate_policy(source, episodes=2, env_kwargs={"pay": 3})
        assert_same(
            [result.returns, result.lengths, result.costs], [np.full(2, x) for x in (12, 4, 2)]
        )
        assert result.info["time"].tolist() == [10, 10] and result.mean_return == 12
        with pytest.raises(UsageError, match=r"under tests\.corridor:Widened"):
            evaluate_policy(source, Corridor())
        assert evaluate_policy(source, Corridor).lengths[0] == 4  # its own, with its arguments


def test_a_class_from_a_notebook_is_found_again_there_and_nothing_else_is(monkeypatch):
    kind = type("Shop", (Corridor,), {"__module__": "__main__"})
    folder = small(environment=kind).save_model("run")
    monkeypatch.setattr(sys.modules["__main__"], "Shop", kind, raising=False)
    assert evaluate_policy(folder).mean_return == 3
    monkeypatch.setattr(sys.modules["__main__"], "Shop", lambda: pytest.fail("it was called"))
    with pytest.raises(UsageError, match="existed only in the Python that trained it"):
        evaluate_policy(folder)


def test_it_disturbs_neither_training_nor_an_episode_of_the_policy():
    agent = seasoned(environment=(env := Drift()), frame_stack=2)
    agent.learn()
    for source in ((agent,), (agent.policy(),), (steady, TimeLimit(env, 3))):
        with pytest.raises(UsageError, match="in the middle of an episode on this very object"):
            evaluate_policy(*source)
    policy, twin = agent.policy(), agent.policy()
    policy([1, 2, 3]), twin([1, 2, 3])
    evaluate_policy(policy, Drift, episodes=1)
    assert_same(policy([4, 5, 6]), twin([4, 5, 6]))
    agent.close()
    assert evaluate_policy(agent).mean_return == evaluate_policy(agent, env).mean_return


@pytest.mark.parametrize(
    ("env", "action"),
    [
        (Drift, [1, 3.5]),
        (Drift, [1]),
        (Drift, [np.nan, 1]),
        (Drift, None),
        (Mimic, 2),
        (Mimic, 0.5),
    ],
)
def test_an_action_outside_the_space_is_named_with_the_space(env, action):
    with pytest.raises(UsageError) as caught:
        evaluate_policy(lambda _: action, env)
    assert f"{action} is not in the action space {env.action_space}" in str(caught.value)


@pytest.mark.parametrize("seed", range(10))
def test_a_member_of_any_space_may_be_written_plainly(seed):
    space = random_space(np.random.default_rng(seed))
    (action,) = samples(space, 1)
    member = FlatActions(space).member(
        tf.nest.map_structure(lambda x: np.float64(x).tolist(), action)
    )
    assert is_member(member, space)
    assert_same(member, action)


def test_bad_arguments():
    with pytest.raises(UsageError, match="env= in Python"):
        evaluate_policy(steady)
    with pytest.raises(UsageError, match="episodes must be a whole number"):
        evaluate_policy(steady, Drift, episodes=0)
    with pytest.raises(UsageError, match="The controller failed \\(KeyError"):
        evaluate_policy({}.__getitem__, "FrozenLake-v1")


def test_a_controller_and_the_paired_difference(capsys):
    folder, rule = seasoned().save_model("run"), f"{__name__}:steady"
    ours, theirs = (evaluate_policy(x, Drift).returns for x in (folder, steady))
    assert as_json(capsys, rule, "--env", "tests.probes:Drift")["mean_return"] == theirs.mean()
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    expected = {"mean": (ours - theirs).mean(), "low": low, "high": high}
    assert as_json(capsys, folder, "--against", rule)["difference"] == pytest.approx(expected)
    assert as_json(capsys, rule, "--against", folder)["difference"]["low"] == pytest.approx(-high)
    assert evaluate.main([rule]) == 2 and "needs an environment" in capsys.readouterr().err


def test_a_groups_interval_counts_how_its_seeds_differ(capsys):
    for seed, bias in {0: -1.0, 2: 0.0, 10: 1.0}.items():
        agent = small(environment="tests.lever:Lever")
        agent.actor.layers[-1].bias.assign([bias, 0])
        agent.actor.layers[-1].kernel.assign(0 * agent.actor.layers[-1].kernel)
        folder = agent.save_model(f"group/seed-{seed}")
        folder.rename(folder.with_name("last"))
    found = as_json(capsys, "group", "--against", "group/seed-2")
    assert list(found["seeds"]) == ["seed-0", "seed-2", "seed-10"]
    low, high = stats.ttest_1samp(list(found["seeds"].values()), 0).confidence_interval()
    assert found["difference"] == pytest.approx({"mean": 0, "low": low, "high": high}, abs=1e-6)
    assert evaluate.main(["group"]) == 0 and "Over the seeds: " in capsys.readouterr().out


class Stuck(Mimic):
    """Pays for the action that an actor without weights does not prefer."""

    def step(self, action):
        return self.shown, float(action == 1), True, False, {}


def test_a_policy_that_needs_its_noise_is_told_so(caplog):
    agent = small(
        run_dir="run", environment=Stuck, adam_actor_alpha=0, total_steps=96, eval_interval=96
    )
    agent.actor.layers[-1].kernel.assign(0 * agent.actor.layers[-1].kernel)
    agent.learn()
    assert evaluate_policy(agent).mean_return == evaluate_policy("run").mean_return == 0
    assert ["--stochastic" in line for line in caplog.messages] == [False, True, True, True]
    caplog.clear()
    assert 0.3 < evaluate_policy("run", stochastic=True, episodes=50).mean_return < 0.7
    evaluate_policy("run", env_kwargs={"scale": 2})
    assert not caplog.messages


def test_the_closing_score_has_an_interval_and_enough_digits():
    agent = small(environment=lambda: Corridor(pay=1e-3, spread=4), total_steps=64)
    agent.learn()
    returns = agent.rollouts.episodes.recent.returns
    low, high = stats.ttest_1samp(returns, 0).confidence_interval()
    expected = f"Score: {returns.mean():.6f} (95% interval {low:.6f} to {high:.6f})"
    assert closing_lines(agent)[0].startswith(expected)
    assert with_interval(5000.123, 0.04) == "5000.123 (95% interval 5000.083 to 5000.163)"
    assert margin(np.ones(1)) is None


def test_an_actor_with_code_of_its_own_keeps_its_cap_its_evaluation_and_its_step(caplog):
    def actor(shape, size):
        return keras.Sequential(
            [keras.Input(shape), keras.layers.Lambda(abs), keras.layers.Dense(size)]
        )

    keys = {"environment": Corridor, "env_kwargs": {"length": 20}, "clip_eplength": 5}
    cfg = small_cfg(**keys, eval_env_kwargs={"pay": 100}, actor_model=actor)
    (agent := PPOAgent(cfg, run_dir="run", quiet=True)).learn()
    scores = [evaluate_policy(x, cfg=cfg).mean_return for x in (agent, agent.policy(), "run")]
    assert scores == [500] * 3 and "was trained with" not in caplog.text
    evaluate_policy("run", cfg=cfg | {"env_kwargs": {}})
    assert "the run was trained with {'length': 20}" in caplog.text
    export_policy("run", "savedmodel", "out", cfg)
    assert json.loads(Path("out.json").read_text())["step"] == 32


def test_each_side_of_a_comparison_gets_the_wrappers_that_it_needs(capsys, caplog):
    plain = seasoned(environment="tests.lever:Lever").save_model("plain")
    turned = seasoned(environment="tests.lever:Lever", env_wrappers=[Turned]).save_model("turned")
    found = as_json(capsys, plain, "--against", turned)
    assert found["against"]["mean_return"] == -found["mean_return"] != 0 and not caplog.messages
    with pytest.raises(UsageError, match=r"under tests\.corridor:Turned, which this .* lacks"):
        evaluate_policy(turned, Lever())
