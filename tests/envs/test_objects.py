"""An environment that is already built."""

import pytest

from agents import PPOAgent
from agents.errors import UsageError
from tests.corridor import Corridor
from tests.probes import Drift
from tests.small import assert_same, small, small_cfg

pytestmark = pytest.mark.usefixtures("eager")


def test_it_is_the_one_that_trains_and_it_stays_open():
    agent = small(environment=(env := Corridor(length=4)))
    assert env.resets == 0
    assert agent.learn().history["episode_return"] == [4, 4]
    assert env.resets > 8 and not env.is_closed


def test_it_trains_as_its_class_does_and_resumes_to_the_bit(tmp_path, caplog):
    (whole := small(environment=Drift, total_steps=48)).learn()
    small(run_dir=tmp_path, environment=Drift()).learn()
    resumed = PPOAgent.resume(tmp_path, {"environment": Drift(), "total_steps": 48}, quiet=True)
    resumed.learn()
    assert_same(resumed.get_weights(), whole.get_weights())
    assert "environment" not in caplog.text


@pytest.mark.parametrize(
    "keys",
    [{"num_envs": 2}, {"workers": 1}, {"eval_interval": 16}, {"video_interval": 16}],
    ids=str,
)
def test_what_needs_a_second_copy_is_refused(keys):
    with pytest.raises(UsageError, match=f"{next(iter(keys))} needs another copy"):
        small(environment=Corridor(), **keys)


def test_it_takes_no_arguments_and_cannot_also_be_the_one_that_evaluates():
    with pytest.raises(UsageError, match="already built, so it cannot take pay"):
        small(environment=Corridor(), env_kwargs={"pay": 2})
    with pytest.raises(UsageError, match="the very object that trains"):
        small(environment=(env := Corridor()), eval_environment=env)


def test_an_evaluation_that_nobody_asked_for_is_left_out_in_one_line(caplog):
    from agents import DDPGAgent

    cfg = small_cfg("ddpg", environment=Corridor())
    del cfg["eval_interval"]
    assert "eval_return" not in DDPGAgent(cfg, quiet=True).learn().history
    assert len(caplog.messages) == 1 and "Evaluation is left out" in caplog.text


def test_a_second_object_evaluates():
    agent = small(environment=Corridor(), eval_environment=Corridor(pay=5), eval_interval=16)
    assert agent.learn().history["eval_return"] == [15, 15]
