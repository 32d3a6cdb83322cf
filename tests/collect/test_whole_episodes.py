"""Scores are those of whole episodes, under the wrappers that the policy needs."""

import json

import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from agents import evaluate, evaluate_policy, record
from agents.collect import evaluation
from agents.envs import CostWrapper, NormalizeWrapper
from agents.errors import UsageError
from agents.imitation.source_scores import in_words
from tests.corridor import Corridor, Turned
from tests.small import small

pytestmark = pytest.mark.usefixtures("eager")


def test_a_long_episode_is_played_whole_and_a_cut_one_gets_no_verdict(tmp_path, capsys):
    keys = {"environment": "tests.corridor:Corridor", "env_kwargs": {"length": 10_501}}
    agent = small("cpo", tmp_path, **keys, cost_limit=5100, eval_interval=32, eval_episodes=1)
    assert agent.learn().history["eval_length"][-1] == 10_501

    def said(*flags):
        assert evaluate.main([str(tmp_path), "--episodes=2", *flags]) == 0
        return capsys.readouterr().out

    whole = said()
    assert "over the limit of 5100" in whole and "cost: 0.5" not in whole
    assert "2 were cut short" in (cut := said("--max-steps=50")) and "within" not in cut
    figures = json.loads(said("--max-steps=50", "--json"))
    assert figures["cut_episodes"] == 2 and "costs" not in figures
    out = tmp_path / "shown.npz"
    assert record.main([str(tmp_path), "--episodes=1", f"--out={out}"]) == 0
    assert "10,501 steps" in capsys.readouterr().out


def test_an_episode_without_an_end_has_no_score_and_chooses_no_best_model(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(evaluation, "LONGEST_IN_A_RUN", 100)
    agent = small(run_dir=tmp_path, environment=lambda: Corridor(10**9), eval_interval=16)
    assert agent.learn().history["eval_return"] == [None, None]
    assert caplog.text.count("had not ended after 100 steps") == 1
    assert not (tmp_path / "models/best").exists()
    result = evaluate_policy(agent, episodes=2, max_steps=5)
    assert result.cut.all() and "2 were cut short" in repr(result)
    assert not evaluate_policy(
        small(environment=lambda: Corridor(10**9), clip_eplength=5)
    ).cut.any()


def test_every_copy_of_a_vector_environment_gets_its_own_action():
    class Picky(Corridor):
        def step(self, action):
            assert action == pytest.approx(policy(self.shown), abs=1e-6)
            return super().step(action)

    agent = small(environment=lambda: Corridor(spread=6))
    agent.actor.set_weights([x + 0.05 for x in agent.actor.get_weights()])
    policy = agent.policy()
    found = evaluate_policy(agent, lambda: SyncVectorEnv([lambda: Picky(spread=6)] * 4))
    assert found.lengths.tolist() == evaluate_policy(agent).lengths.tolist()


def under(kind):
    return lambda: kind(Corridor())


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"env_wrappers": [wrappers.NormalizeReward]}, "NormalizeReward"),
        ({"environment": under(wrappers.NormalizeObservation)}, "NormalizeObservation"),
        (
            {"env_wrappers": [NormalizeWrapper, (CostWrapper, {"cost": lambda *_: 0})]},
            "NormalizeWrapper",
        ),
        (
            {"environment": lambda: SyncVectorEnv([under(wrappers.NormalizeReward)] * 2)},
            "NormalizeReward",
        ),
        (
            {"environment": lambda: AsyncVectorEnv([under(wrappers.NormalizeReward)])},
            "NormalizeReward",
        ),
        (
            {
                "environment": lambda: SyncVectorEnv([Corridor]),
                "env_wrappers": [wrappers.vector.NormalizeObservation],
            },
            "NormalizeObservation",
        ),
    ],
)
def test_a_wrapper_with_running_statistics_is_refused(keys, name):
    with pytest.raises(UsageError, match=f"Under {name}, .* Leave that wrapper out"):
        small(**keys)


def test_a_policy_is_not_scored_without_its_wrappers_unless_they_are_named():
    agent = small(environment="tests.corridor:Corridor", env_wrappers=[Turned])
    with pytest.raises(UsageError, match=r"trained under tests\.corridor:Turned"):
        evaluate_policy(agent, Corridor())
    assert evaluate_policy(agent, Turned(Corridor())).mean_return == 3
    assert evaluate_policy(agent, Corridor(), env_wrappers=[]).mean_return == 3


def test_recorded_episodes_are_not_said_to_be_the_clones():
    scores = {"episodes": 10, "clone": 2.0, "source": 3.0}
    assert "same" in in_words(scores) and "same" not in in_words(scores | {"recorded_episodes": 5})
