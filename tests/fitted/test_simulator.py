import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import agents
from agents import evaluate
from agents.cli.train import main as train
from agents.envs.fitted.dynamics import Dynamics
from agents.envs.fitted.folder import folder_of, read_simulator
from agents.envs.source import EnvSource
from agents.errors import UsageError
from tests.fitted.heater import OPTIONS, Heater, logged
from tests.small import FOR_A_BOX, assert_same, small


def fitted(folder, table, **options):
    report = agents.fit_simulator(table, folder / "plant", **OPTIONS | options)
    return f"fitted:{folder / 'plant'}", report


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("varied"), logged(), cost="hot")[0]


def good(observation):
    return np.float32([np.clip(56 + (66 - observation[0]), 0, 65)])


def test_it_has_learned_the_plant_and_its_twin_agrees(plant):
    about, arrays = read_simulator(folder_of(plant))
    heat, valve = np.float32([[58], [62], [66]]), np.float32([[45], [60], [52]])
    state = np.float32((heat - arrays["center"]) / arrays["spread"])
    truth, steps = heat + 0.2 * (10 + valve - heat), []
    for group, xp in (("judges", np), ("trainers", np), ("trainers", tf.experimental.numpy)):
        dynamics = Dynamics(about, arrays, group, xp)
        steps.append(dynamics.step(state, dynamics.move(valve), 1, np.ones((3, 2), "f"), False))
        np.testing.assert_allclose(dynamics.observe(steps[-1].state), truth, atol=0.1)
        np.testing.assert_allclose(steps[-1].reward, -abs(truth[:, 0] - 66), atol=0.25)
    np.testing.assert_allclose(steps[1].state, steps[2].state, atol=1e-5)
    assert (steps[0].state != steps[1].state).all() and not np.any(steps[1].fine)
    assert {x.name for x in folder_of(plant).iterdir()} >= {"report.txt", "report.png", "log.h5"}


def test_leaving_the_log_pays_less_than_any_step_inside(plant):
    with EnvSource(plant).make() as env:
        env.reset(seed=0)
        steps = [env.step(env.action_space.high) for _ in range(25)]
    assert steps[-1][1] < logged()["profit"].min() and steps[-1][4]["outside_log"] > 0.9


def test_verdicts(plant):
    def judged(rule, limit=None):
        result = agents.evaluate_policy(rule, plant, episodes=2, cfg={"cost_limit": limit or 99})
        assert "not of the plant" in repr(result)
        return result.estimate

    found, truth = judged(good, 3), agents.evaluate_policy(good, Heater, episodes=200).mean_return
    assert found["log"] == pytest.approx(logged()["profit"].sum() / 160)
    assert found["low"] < truth < found["high"] and found["verdict"] == "better"
    assert found["cost"]["verdict"] == "within"
    assert judged(lambda x: np.float32([42]))["verdict"] == "worse"
    wild = judged(lambda x: np.float32([100]), 3)
    assert (
        wild["verdict"] != "better" != wild["cost"]["verdict"] != "within"
        and wild["outside_log"] > 0.9
    )


def test_a_policy_beats_the_operator_and_goes_on_with_the_plant(plant, in_tmp, capsys):
    assert train("ppo", ["--env", plant, "--set", "total_steps=6e4", "--run-dir", "run"]) == 0
    said = capsys.readouterr()
    assert "inside XLA" in said.err and "Score in the fitted simulator" in said.out
    assert evaluate.main(["run", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["estimate"]
    truth = agents.evaluate_policy("run", Heater, episodes=100).mean_return
    assert found["verdict"] == "better" and truth > found["log"] / 4
    code = (
        "import sys, agents; agents.evaluate_policy('run'); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

    onward = small(environment=Heater, model_load_path_prefix="run", hidden_sizes=(64, 64))
    assert agents.evaluate_policy(onward, episodes=100).mean_return == truth
    onward.learn()
    assert agents.evaluate_policy(onward.save_model("later"), Heater).mean_return > found["log"] / 3


@pytest.mark.long
def test_every_agent_trains_on_it_and_a_resume_is_exact(eager, plant, tmp_path):
    for algorithm in FOR_A_BOX:
        agent = small(algorithm, environment=plant, num_envs=4)
        assert agent.learn().history["step"][-1] == 32 and "XLA" in agent.rollouts.description
    (whole := small(environment=plant, num_envs=4, total_steps=64)).learn()
    small("ppo", tmp_path, environment=plant, num_envs=4).learn()
    (resumed := agents.PPOAgent.resume(tmp_path, {"total_steps": 64}, quiet=True)).learn()
    assert_same(whole.get_weights(), resumed.get_weights())


def test_the_operator_is_cloned(plant):
    clone = small(environment=plant, demonstrations=plant, total_steps=0, eval_episodes=2)
    assert [clone.act([x])[0] for x in (58, 66)] == pytest.approx([52, 48], abs=1.5)


def test_a_simulator_is_never_replaced(plant):
    with pytest.raises(UsageError, match="exists"):
        agents.fit_simulator(logged(), folder_of(plant), **OPTIONS)


@pytest.mark.long
def test_a_log_without_variety_cannot_tell(tmp_path):
    plant, report = fitted(tmp_path, logged(noise=0))
    found = agents.evaluate_policy(good, plant, episodes=2).estimate
    assert "follows from the readings" in report
    assert found["verdict"] == "unknown" and "valve" in found["advice"]


@pytest.mark.long
def test_a_lag_reaches_the_policy_with_choices_and_ends(tmp_path):
    table = logged(delay=1)
    table["valve"], table["trip"] = np.digitize(table["valve"], [45, 55]), table["T"] < 56
    plant, _ = fitted(tmp_path, table, discrete=True, terminated="trip")
    agent = small("dqn", environment=plant, num_envs=2, workers=2, total_steps=64)
    agent.learn()
    assert agent.config.frame_stack > 1 and agent.actions.space.n == 3
    assert read_simulator(folder_of(plant))[0].can_terminate
    # A controller is judged on choices too, even on one that the log lacks.
    unknown = agents.evaluate_policy(lambda _: 7, plant, episodes=1).estimate
    assert unknown["outside_log"] == 1 and unknown["verdict"] != "better"
