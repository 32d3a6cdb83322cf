"""Schedules follow the run's length, and no steps are spent at a rate of zero."""

import pytest

import agents
from agents import PPOAgent
from agents.config import LinearSchedule
from agents.config.sources import presets
from agents.errors import UsageError
from agents.training.rates import check_can_learn
from tests.small import ALGORITHMS, assert_same, small

pytestmark = pytest.mark.usefixtures("eager")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_preset_learns_to_the_end_of_a_longer_run(algorithm):
    for cfg in presets(algorithm).values():
        config = agents.agent_class(algorithm).Config.from_dict(cfg | {"total_steps": 50_000_000})
        settings = config.settings_at(40_000_000)
        assert settings[config.policy_rate] > 0 and settings["adam_critic_alpha"] > 0


def test_a_schedule_without_steps_spans_the_run_in_pieces_and_when_it_is_extended(tmp_path):
    keys = {"adam_actor_alpha": LinearSchedule(0.4, 0), "total_steps": 64}
    rates = (whole := small(**keys)).learn().history["optimizer/actor_lr"]
    assert rates == pytest.approx([0.4, 0.3, 0.2, 0.1])
    small(run_dir=tmp_path, **keys).learn(32)
    (resumed := PPOAgent.resume(tmp_path, quiet=True)).learn(48), resumed.learn(64)
    assert_same(resumed.get_weights(), whole.get_weights())
    extended = PPOAgent.resume(tmp_path, {"total_steps": 128}, quiet=True).learn().history
    assert extended["optimizer/actor_lr"] == pytest.approx([0.2, 0.15, 0.1, 0.05])


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [("ppo", "adam_actor_alpha"), ("dqn", "adam_critic_alpha"), ("cpo", "max_kl")],
)
def test_steps_past_a_rate_of_zero_are_refused_before_a_folder_is_made(algorithm, name, tmp_path):
    agent = small(
        algorithm, tmp_path / "run", **{name: LinearSchedule(0.01, 0, 32)}, total_steps=96
    )
    with pytest.raises(UsageError, match=f"{name} is 0 from step 32 of 96"):
        agent.learn()
    assert not (tmp_path / "run").exists()


def test_a_policy_that_is_frozen_on_purpose_is_only_said_to_be(caplog):
    check_can_learn(small(adam_actor_alpha=0).config, 0)
    assert "the policy will not change" in caplog.text
