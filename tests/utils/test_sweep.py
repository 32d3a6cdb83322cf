"""The search itself, on a trainer whose scores are known. tests/test_ray.py has a real one."""

import os
import signal
import sqlite3
import sys
from pathlib import Path

import optuna
import pytest
from sqlalchemy import Engine, event

from agents.config import LinearSchedule
from agents.config.base import folded
from agents.config.sources import load_config
from agents.jobs.job import Outcome
from tests.jobs.stand_ins import Trainer
from utils.sweep import main

GAMMA = '"gamma": trial.suggest_float("gamma", 0, 1)'
FOLDER = "a ?%41 sweep"


@pytest.fixture
def trainer(in_tmp, monkeypatch):
    (in_tmp / "poor.py").write_text(
        'cfg = {"environment": "tests.corridor:Corridor", "total_steps": 400}'
    )
    monkeypatch.setattr("agents.jobs.process.Processes.run", trainer := Trainer())
    monkeypatch.setitem(sys.modules, "utils", sys.modules["utils"])
    trainer.behave = lambda keys, write, stop: write(keys["gamma"])
    return trainer


def sweep(keys, *arguments, agent="ppo", trials=3, before=""):
    with open("space.py", "w") as file:  # noqa: PTH123
        file.write(f"{before}\ndef space(trial):\n    return {{{keys}}}\n")
    common = ["--cfg", "poor.py", "--space", "space.py", "--run-dir", FOLDER, "--jobs", "1"]
    return main([agent, *common, "--trials", str(trials), "--seeds", "0-1", *arguments])


def stored_trials():
    options = {"creator": lambda: sqlite3.connect(f"{FOLDER}/study.db")}
    storage = optuna.storages.RDBStorage("sqlite:///study.db", engine_kwargs=options)
    return optuna.load_study(study_name="sweep", storage=storage).trials


def best():
    return load_config(f"{FOLDER}/best_cfg.py")


def test_the_search_closes_in_and_the_winner_is_scored_on_fresh_seeds(trainer, capsys):
    def behave(keys, write, stop):
        write(-abs(keys["gamma"] - 0.3) if keys["seed"] < 2 else 70 + keys["seed"])

    trainer.behave = behave
    assert sweep(GAMMA, "--no-pruning", "--set", "epochs=7", trials=20) == 0
    gammas = [trial.params["gamma"] for trial in stored_trials()]
    winner = min(gammas, key=lambda gamma: abs(gamma - 0.3))
    assert len(gammas) == 20 and winner == pytest.approx(0.3, abs=0.05)
    assert best() == load_config("poor.py") | {"epochs": 7, "gamma": winner}
    fresh = [{"epochs": 7, "gamma": winner, "seed": seed} for seed in range(2, 7)]
    assert [job.overrides for job in trainer.jobs[40:]] == fresh
    assert "By seed: 2: 72.00, 3: 73.00" in capsys.readouterr().out


def test_a_trial_that_trails_is_stopped(trainer):
    def behave(keys, write, stop):
        if keys["epochs"] < 5:
            return write(keys["epochs"])
        write(0, share=0.25)
        assert stop.wait(60)

    trainer.behave = behave
    assert sweep('"epochs": trial.number + 1', trials=5) == 0
    assert [trial.state.name for trial in stored_trials()] == ["COMPLETE"] * 4 + ["PRUNED"]
    assert sum(job.overrides["epochs"] == 5 for job in trainer.jobs) == 1
    assert best()["epochs"] == 4


def test_a_stopped_sweep_takes_up_its_trial_and_draws_new_ones(trainer, capsys):
    def interrupted(keys, write, stop):
        if len(trainer.jobs) < 4:
            return write(keys["gamma"])
        os.kill(os.getpid(), signal.SIGINT)
        assert stop.wait(60)
        write(0, share=0.5)

    finishing, trainer.behave = trainer.behave, interrupted
    assert sweep(GAMMA, trials=4) == 130
    stopped, trainer.behave, trainer.jobs = trainer.jobs[-1], finishing, []
    assert sweep(GAMMA, trials=4) == 0
    assert (trainer.jobs[0].overrides, trainer.jobs[0].resume) == (stopped.overrides, True)
    assert len({trial.value for trial in stored_trials()} - {None}) == len(stored_trials()) == 4

    trainer.jobs = []
    assert sweep(GAMMA, trials=4) == 0 and not trainer.jobs
    assert sweep(GAMMA, "--set", "total_steps=800") == 2
    assert "began with another total_steps" in capsys.readouterr().err


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_stop_in_the_middle_of_a_query_leaves_the_study_unlocked(trainer, number, status):
    cursors = []  # held, as a traceback holds them until the garbage collector comes

    def interrupt(connection, cursor, statement, *_):
        if trainer.jobs and not cursors and statement.startswith("SELECT trials."):
            cursors.append(cursor)
            signal.raise_signal(number)

    event.listen(Engine, "after_cursor_execute", interrupt)
    try:
        assert sweep(GAMMA) == status
    except SystemExit as stop:
        assert stop.code == status
    finally:
        event.remove(Engine, "after_cursor_execute", interrupt)
    assert sweep(GAMMA) == 0
    assert [trial.state.name for trial in stored_trials()] == ["COMPLETE"] * 3


def test_failed_trials_are_reported_and_the_rest_go_on(trainer, capsys):
    def behave(keys, write, stop):
        write(1, share=0.5 if keys["epochs"] == 1 else 1)
        return Outcome(int(keys["epochs"] == 1), "It diverged.")

    trainer.behave = behave
    assert sweep('"epochs": trial.number') == 1
    said = capsys.readouterr().err
    assert "Trial 0 (epochs=0) failed: epochs must be" in said
    assert "Trial 1 (epochs=1) failed: It diverged." in said
    assert "2 of 3 trials failed: 0, 1" in said
    assert best()["epochs"] == 2


def test_the_winner_is_within_the_configs_own_cost_limit(trainer, capsys):
    trainer.behave = lambda keys, write, stop: write(keys["cost_limit"], cost=keys["cost_limit"])
    keys, options = '"cost_limit": [40, 20, 10][trial.number]', {"agent": "ppo_lagrangian"}
    assert sweep(keys, trials=1, **options) == 1
    assert "No trial is within the cost limit of 25" in capsys.readouterr().err
    assert sweep(keys, **options) == 0
    assert [trial.constraints["cost_limit"] for trial in stored_trials()] == [15, -5, -15]
    assert best()["cost_limit"] == 20


@pytest.mark.parametrize(("unsafe", "winner"), [({3}, 2), ({1, 2, 3}, None)])
def test_a_trial_that_breaks_the_limit_on_fresh_seeds_cannot_win(trainer, capsys, unsafe, winner):
    def behave(keys, write, stop):
        write(keys["epochs"], cost=30 if keys["seed"] > 1 and keys["epochs"] in unsafe else 20)

    trainer.behave = behave
    status = sweep('"epochs": trial.number + 1', "--fresh-seeds", "2", agent="ppo_lagrangian")
    assert status == (0 if winner else 1)
    assert ("Train with it" in capsys.readouterr().out) == bool(winner)
    assert (best()["epochs"] if Path(FOLDER, "best_cfg.py").exists() else None) == winner


def test_a_longer_trial_is_not_pruned_against_shorter_ones(trainer):
    def behave(keys, write, stop):
        if keys["total_steps"] == 400:
            return write(5)
        write(0, share=0.25)
        return None if stop.wait(1) else write(9)

    trainer.behave = behave
    space = '"total_steps": 800 if trial.number == 4 else 400'
    assert sweep(space, "--seeds", "0", "--fresh-seeds", "1", trials=5) == 0
    assert best()["total_steps"] == 800


@pytest.mark.parametrize("where", ["a trial", "the study"])
def test_a_full_disk_stops_the_sweep_and_costs_no_trial(trainer, capsys, monkeypatch, where):
    def small_database(file):
        (connection := connect(file)).execute("PRAGMA max_page_count = 3")
        return connection

    connect = sqlite3.connect
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "behave", lambda *_: Outcome(1, "The disk is full.", is_common=True))
        if where == "the study":
            patch.setattr(sqlite3, "connect", small_database)
        assert sweep(GAMMA) == 1
    assert "disk is full" in capsys.readouterr().err
    if where == "a trial":
        assert sweep(GAMMA) == 0
        assert [trial.state.name for trial in stored_trials()] == ["COMPLETE"] * 3


def test_the_winner_keeps_every_limit(trainer, capsys):
    costs = {1: (900, 0.01), 2: (1100, 0.001), 3: (10, 0.03)}

    def behave(keys, write, stop):
        write(
            keys["critic_epochs"],
            cost=dict(zip(["heat", "wear"], costs[keys["critic_epochs"]], strict=True)),
        )

    trainer.behave = behave
    task = [
        "--env=benchmarks.constrained.plants:Pumps",
        "--set=cost_limit={'heat': 1000, 'wear': 0.02}",
    ]
    assert sweep('"critic_epochs": trial.number + 1', *task, agent="cpo") == 0
    assert best()["critic_epochs"] == 1 and "cost/wear" in capsys.readouterr().out


def test_schedules_and_code_reach_the_winners_file_and_the_users_utils_is_theirs(trainer, in_tmp):
    (in_tmp / "utils.py").write_text("def times(factor): return lambda reward: factor * reward")
    keys = f"""{GAMMA}, "hidden_sizes": (8, 8), "ppo_clip": LinearSchedule(0.2, 0.1, 400),
        "reward_transform": times(trial.suggest_float("gamma", 0, 1))"""
    before = "from agents.config import LinearSchedule\nfrom utils import times"
    assert sweep(keys, before=before) == 0
    cfg = best()
    assert cfg["reward_transform"](1) == cfg["gamma"] == max(t.value for t in stored_trials())
    assert (cfg["hidden_sizes"], cfg["ppo_clip"]) == ([8, 8], LinearSchedule(0.2, 0.1, 400))


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ('"gama": 1', [], "Did you mean 'gamma'"),
        ('"gamma": 1 / 0', [], "space.py, line 3"),
        ('"gamma" 1', [], "SyntaxError"),
        ("1", [], "must return a dict"),
        ('"seed": 1', [], "seeds come from --seeds"),
        (GAMMA, ["--fresh-seeds", "1-3"], "Seed 1 is in --seeds"),
        (GAMMA, ["--column", "eval_return"], "needs evaluations"),
    ],
)
def test_a_mistake_costs_no_trial(trainer, capsys, keys, arguments, message):
    assert sweep(keys, *arguments) == 2
    assert message in capsys.readouterr().err and not trainer.jobs
    assert sweep(GAMMA, "--fresh-seeds", "2", trials=1) == 0


def test_any_column_can_be_minimised_and_an_environments_argument_tuned(trainer):
    trainer.behave = lambda keys, write, stop: write(0, cost=keys["env_kwargs.pay"])
    space = '"env_kwargs.pay": trial.suggest_float("pay", 0, 1)'
    assert sweep(space, "--column", "episode_cost", "--minimize", "--env-arg=length=4") == 0
    assert best()["env_kwargs.pay"] == min(trial.params["pay"] for trial in stored_trials())
    assert best()["env_kwargs.length"] == 4
    assert sweep(space, "--column", "episode_cost", "--env-arg=length=4") == 2


def test_trials_get_secrets_that_no_file_or_message_has(trainer, in_tmp, capsys):
    (in_tmp / "service.py").write_text(
        "import gymnasium\ndef make(**secrets): return gymnasium.make('CartPole-v1')"
    )
    space = f'{GAMMA}, "env_kwargs.password": "hunter3"'
    assert sweep(space, "--env=service:make", "--env-arg=api_key=hunter2", trials=1) == 0
    for job in trainer.jobs:
        assert folded(job.overrides)["env_kwargs"] == {"api_key": "hunter2", "password": "hunter3"}
    said = "".join(capsys.readouterr())
    assert "best_cfg.py' --env-arg api_key=VALUE" in said and "hunter" not in said
    assert not [x for x in Path(FOLDER).rglob("*") if x.is_file() and b"hunter" in x.read_bytes()]
    assert best()["env_kwargs.password"] == "hunter3"


def test_a_misspelt_column_stops_the_sweep_and_can_be_corrected(trainer, capsys):
    assert sweep(GAMMA, "--column", "episode_lenght") == 2
    assert "Did you mean 'episode_length'?" in capsys.readouterr().err
    assert sweep(GAMMA, "--column", "episode_length") == 0
