"""Figures from `info`."""

import json

import keras
import pytest

from agents import evaluate
from agents.errors import UsageError
from agents.results import read_runs
from tests.corridor import Corridor, corridors
from tests.small import small

pytestmark = pytest.mark.usefixtures("eager")


def figures(logs, prefix):
    return {name.removeprefix(prefix): x[-1] for name, x in logs.items() if name.startswith(prefix)}


@pytest.mark.parametrize(
    "environment",
    [
        lambda: Corridor(6),
        lambda: corridors("SAME_STEP", 2, length=6, spread=0),
        lambda: corridors("NEXT_STEP", 2, is_opaque=True, length=6, spread=0),
    ],
)
@pytest.mark.parametrize(
    ("aggregates", "expected"),
    [
        ({}, {"time": 6, "cost": 0.5}),
        ({"time": "mean", "cost": "sum", "bump": "sum"}, {"time": 3.5, "cost": 3, "bump": 1}),
    ],
)
def test_numbers_become_columns_in_training_and_evaluation(environment, aggregates, expected):
    logs = (
        small(environment=environment, info_aggregates=aggregates, eval_interval=16).learn().history
    )
    assert figures(logs, "info/") == figures(logs, "eval_info/") == expected | {"is_success": 1}
    assert logs["episode_cost"] == logs["eval_cost"] == [3, 3]


def test_a_column_is_the_mean_over_episodes_and_evaluate_gives_it_too(tmp_path, capsys):
    keys = {"env_kwargs": {"spread": 3}, "info_aggregates": {"bump": "sum"}, "total_steps": 160}
    agent = small(run_dir=tmp_path, environment=Corridor, **keys)
    agent.learn()
    lengths, (run,) = agent.rollouts.episodes.recent.lengths, read_runs(tmp_path)
    for name, expected in {"is_success": lengths % 2 == 0, "bump": lengths >= 4}.items():
        _, values, weights = run.samples(f"info/{name}")
        assert values @ weights == pytest.approx(expected.sum())
    assert evaluate.main([str(tmp_path), "--json", "--env-arg=spread=0", "--env-arg=length=4"]) == 0
    info = json.loads(capsys.readouterr().out)["info"]
    assert info == {"bump": 1, "cost": 0.5, "is_success": 1, "time": 4}


def test_a_misspelt_name_gets_a_warning(caplog):
    small(environment=Corridor, info_aggregates={"tiem": "sum"}).learn()
    assert caplog.messages == [
        "info['tiem'] was absent or 0 in the first episodes. Did you mean 'time'?"
    ]


def test_a_callback_can_monitor_one():
    stopping = keras.callbacks.EarlyStopping("info/is_success", patience=1)
    agent = small(environment=lambda: Corridor(40), total_steps=200)
    agent.learn([stopping])
    assert agent.step == 80
    with pytest.raises(UsageError, match="which way info/time is better"):
        agent.learn([keras.callbacks.EarlyStopping("info/time")])
