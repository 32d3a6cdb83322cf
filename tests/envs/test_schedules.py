"""`env_schedules`."""

import pytest

from agents import PPOAgent
from agents.config import LinearSchedule
from agents.errors import RunError, UsageError
from tests.corridor import Corridor, Widened, corridors
from tests.small import assert_same, rollout, rows_without_times, small

pytestmark = pytest.mark.usefixtures("eager")

CURRICULUM = {"length": lambda step: 5 + step // 16, "pay": LinearSchedule(1, 4, 48)}


def test_a_value_changes_between_episodes_and_never_inside_one():
    agent = small(environment=Corridor, env_schedules=CURRICULUM, normalize_rewards=False)
    agent.learn(total_steps=48)
    episodes = agent.rollouts.episodes.recent
    assert episodes.lengths.tolist() == [5, 5, 5, 5, 6, 6, 6, 7]
    assert (episodes.returns / episodes.lengths).tolist() == pytest.approx([1] * 4 + [2] * 3 + [3])


def test_it_is_set_on_the_wrapper_that_has_the_attribute():
    agent = small(
        environment=Corridor, env_wrappers=[Widened], env_schedules={"extra": lambda _: 2}
    )
    assert rollout(agent)[0].observation[0][0, 0].tolist() == [0, 3, 2]


def test_workers_and_a_resume_change_no_bit(tmp_path, caplog):
    keys = {"environment": Corridor, "env_schedules": CURRICULUM, "num_envs": 2}
    keys |= {"env_kwargs": {"spread": 3}, "info_aggregates": {"time": "mean"}}
    (whole := small(run_dir=tmp_path / "whole", total_steps=80, **keys)).learn()
    small(run_dir=tmp_path / "cut", total_steps=48, workers=2, **keys).learn()
    resumed = PPOAgent.resume(tmp_path / "cut", keys | {"total_steps": 80}, quiet=True)
    resumed.learn()
    assert_same(resumed.get_weights(), whole.get_weights())
    assert rows_without_times(tmp_path / "cut") == rows_without_times(tmp_path / "whole")
    assert "not exact" not in caplog.text


def test_a_vector_environments_copies_get_it():
    agent = small(environment=corridors, env_schedules={"pay": lambda step: 2 + step})
    assert (rollout(agent)[0].reward == 2).all()
    with pytest.raises(UsageError, match="cannot set pai"):
        small(environment=corridors, env_schedules={"pai": 2})


def test_a_schedule_that_fails_is_named():
    with pytest.raises(UsageError, match="schedule for pay in env_schedules failed at step 0"):
        small(environment=Corridor, env_schedules={"pay": lambda: 1})
    agent = small(environment=Corridor, env_schedules={"pay": lambda step: 1 / (16 - step)})
    with pytest.raises(RunError, match="pay in env_schedules failed at step 16"):
        agent.learn()


def test_a_compiled_environment_is_refused_and_a_built_in_task_steps_on_the_host():
    from agents.envs.tasks.twins import CartPole

    with pytest.raises(UsageError, match="does not work with a compiled environment"):
        small(environment=CartPole, env_schedules={"GRAVITY": 1})
    agent = small(environment="agents/CartPole-v1", env_schedules={"gravity": 1})
    assert "in this process" in agent.rollouts.description
