"""Runs that earlier releases wrote must open whole."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import agents
from agents.results import compare, read_runs
from agents.system.storage import FORMAT_VERSION
from tests.small import ALGORITHMS, flat, rows_without_times

HERE = Path(__file__).parent
VERSIONS = range(1, FORMAT_VERSION + 1)


SINCE = dict.fromkeys(ALGORITHMS, 1) | {"sac": 2, "dqn": 2, "cpo": 3}


@pytest.fixture(params=[f"{v}/{name}" for v in VERSIONS for name in ALGORITHMS if v >= SINCE[name]])
def run(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / request.param)


def assert_acts_as_it_did(policy, run):
    expected = json.loads((run / "expected.json").read_text())
    actions = [policy(np.float32(each)) for each in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-6)


def test_its_policy_acts_as_it_did(run):
    assert_acts_as_it_did(agents.load_policy(run), run)
    model = keras.models.load_model(run / "models/last/policy.h5", compile=False)
    choose = np.argmax if run.name in ("ppo", "dqn") else np.asarray
    assert_acts_as_it_did(lambda observation: choose(model(observation[None])[0]), run)


def test_it_resumes_and_trains_on(eager, run, caplog):
    before = rows_without_times(run)
    agent = agents.agent_class(run.name).resume(run, quiet=True)
    critic = json.loads((run / "expected.json").read_text())["critic"]
    assert agent.step == 64 and flat(agent.critic.weights).tolist() == critic
    assert_acts_as_it_did(agent.policy(), run)

    agent.learn(total_steps=96)
    kept = [{name: row[name] for name in before[0]} for row in rows_without_times(run)]
    assert kept[: len(before)] == before and read_runs(run)[0].step == 96
    assert flat(agent.critic.weights).tolist() != critic
    if run.name != "lbpo":  # whose update has changed
        first = SINCE[run.name] if int(run.parent.name) < 5 else 5  # the first with its defaults
        earlier = read_runs(HERE / str(first) / run.name)
        differing = {"total_steps", "critic_layer_norm"} & agent.config.rules().keys()
        assert len(compare([*earlier, *read_runs(run)], ignore=differing)) == 1
    # Another processor may round a replayed episode otherwise, so exactness is not asked for here.
    assert "has changed" not in caplog.text

    agent.load_model(HERE / run.parent.name / run.name)
    assert flat(agent.critic.weights).tolist() == critic
    assert_acts_as_it_did(agent.policy(), run)


def test_an_earlier_lagrangian_keeps_the_unit_that_its_critic_counted_in(eager):
    agent = agents.PPOLagrangianAgent.load(HERE / "2/ppo_lagrangian", {"log_dir": None}, quiet=True)
    agent.learn(total_steps=96)
    assert agent.ledger.iterations and agent.ledger.unit == 1
