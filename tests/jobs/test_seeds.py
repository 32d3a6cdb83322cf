import argparse
import errno
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.cli.flags import seed_list
from agents.cli.train import main
from agents.config.base import folded
from agents.jobs.job import Outcome
from agents.runs.checkpoints import read_latest
from tests.jobs.stand_ins import Trainer
from tests.small import assert_same, rows_without_times, small, small_cfg

GROUP = ["--cfg", "mine.py", "--run-dir", "group"]


@pytest.fixture
def trainer(in_tmp, monkeypatch):
    (in_tmp / "mine.py").write_text('cfg = {"environment": "CartPole-v1", "total_steps": 400}')
    monkeypatch.setattr("agents.jobs.process.Processes.run", trainer := Trainer())
    return trainer


def test_a_seed_equals_the_same_seed_alone_and_outlasts_one_that_fails(in_tmp, capsys, caplog):
    (in_tmp / "mine.py").write_text(f"cfg = {small_cfg()}")
    (in_tmp / "group" / "seed-0" / "checkpoint").mkdir(parents=True)
    (in_tmp / "group" / "seed-0" / "checkpoint" / "0.npz").touch()
    group = {"format_version": 1, "algorithm": "ppo", "seeds": [0], "source": None, "overrides": {}}
    (in_tmp / "group" / "seeds.json").write_text(json.dumps(group))
    assert main("ppo", ["--cfg", "mine.py", "--resume", "group", "--seeds", "1", "--quiet"]) == 1
    assert "Seed 0 failed: group/seed-0/config.json is missing" in caplog.text
    assert "By seed: 1: " in capsys.readouterr().out

    small(run_dir=in_tmp / "alone", seed=1).learn()
    one, other = in_tmp / "group" / "seed-1", in_tmp / "alone"
    assert rows_without_times(one) == rows_without_times(other)
    for part in ("actor", "critic", "actor_optimizer", "normalizer"):
        assert_same(read_latest(one)[part], read_latest(other)[part])


def test_so_many_run_at_once_and_no_more(trainer):
    meeting, inside, most = threading.Barrier(3, timeout=60), set(), []

    def behave(keys, write, stop):
        inside.add(keys["seed"])
        meeting.wait()
        most.append(len(inside))
        write(0)
        inside.remove(keys["seed"])

    trainer.behave = behave
    assert main("ppo", [*GROUP, "--seeds", "0-5", "--jobs", "3"]) == 0
    assert max(most) == 3


def test_a_stopped_group_goes_on_with_what_is_left(trainer, in_tmp, caplog, capsys):
    def interrupted(keys, write, stop):
        if keys["seed"] == 0:
            return write(0)
        os.kill(os.getpid(), signal.SIGINT)
        assert stop.wait(60)
        write(1, share=0.5)

    finishing, trainer.behave = trainer.behave, interrupted
    assert main("ppo", [*GROUP, "--seeds", "0-2", "--jobs", "1", "--set", "gamma=0.5"]) == 130
    assert "python -m agents.ppo --resume group" in caplog.text
    assert len(trainer.jobs) == 2

    trainer.behave, trainer.jobs = finishing, []
    assert main("ppo", ["--resume", "group", "--jobs", "1"]) == 0
    assert [(job.overrides, job.resume) for job in trainer.jobs] == [
        ({"gamma": 0.5, "seed": 1}, True),
        ({"gamma": 0.5, "seed": 2}, False),
    ]
    assert "By seed: 0: 0.000, 1: 1.000, 2: 2.000" in capsys.readouterr().out

    trainer.jobs = []
    assert main("ppo", ["--resume", "group", "--seeds", "3", "--set", "total_steps=600"]) == 0
    assert sorted(job.overrides["seed"] for job in trainer.jobs) == [0, 1, 2, 3]


def test_a_stop_just_as_a_seed_starts_reaches_that_seed(trainer, monkeypatch):
    submit, started, stopped = ThreadPoolExecutor.submit, threading.Event(), []

    def interrupted(*arguments):
        future = submit(*arguments)
        assert started.wait(60)
        signal.raise_signal(signal.SIGINT)
        return future

    def behave(keys, write, stop):
        started.set()
        stopped.append(stop.wait(10))

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    trainer.behave = behave
    assert main("ppo", [*GROUP, "--seeds", "0-2", "--jobs", "3"]) == 130
    assert stopped == [True]


def test_a_killed_seed_is_retried_and_a_failed_one_is_not(trainer, caplog):
    def behave(keys, write, stop):
        attempts = sum(job.overrides["seed"] == keys["seed"] for job in trainer.jobs)
        if keys["seed"] == 0 and attempts == 2:
            return write(5)
        write(0, share=0.5)
        return Outcome(
            1 if keys["seed"] == 2 else -signal.SIGKILL, "It broke.", warnings=("Careful.",)
        )

    trainer.behave = behave
    assert main("ppo", [*GROUP, "--seeds", "0-2", "--jobs", "1"]) == 1
    assert [job.overrides["seed"] for job in trainer.jobs] == [0, 0, 1, 1, 1, 2]
    assert "goes on from step 200" in caplog.text and caplog.text.count("Careful.") == 1
    assert "Seed 1 failed: It was killed 3 times" in caplog.text
    assert "Seed 2 failed: It broke.\nSee group/seed-2/output.log" in caplog.text


def test_a_group_is_not_overwritten_or_mixed_with_another_config(trainer, in_tmp, capsys):
    assert main("ppo", [*GROUP, "--seeds", "0"]) == 0
    (in_tmp / "mine.py").write_text('cfg = {"environment": "CartPole-v1", "total_steps": 500}')
    for algorithm, arguments, message in [
        ("ppo", [*GROUP, "--seeds", "1"], "already holds a group"),
        ("ppo", GROUP, "already holds a group"),
        ("trpo", ["--resume", "group"], "holds runs of ppo"),
        ("ppo", ["--resume", "group"], "total_steps changed in"),
    ]:
        assert main(algorithm, arguments) == 2
        assert message in capsys.readouterr().err
    assert len(trainer.jobs) == 1
    assert main("ppo", ["--resume", "group", "--cfg", "mine.py"]) == 0
    assert trainer.jobs[1].resume


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seeds", "0-1", "--seed", "3"], "Leave out --seed"),
        (["--seeds", "0-1", "--set", "gama=1"], "Did you mean 'gamma'"),
        (["--seeds", "0-1", "--env", "CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["--jobs", "2"], "Add --seeds"),
        (["--ray"], "Add --workers N or --seeds"),
    ],
)
def test_bad_usage_starts_nothing(trainer, in_tmp, capsys, arguments, message):
    assert main("ppo", [*GROUP, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (in_tmp / "group").exists()


@pytest.mark.parametrize("where", ["the group", "a seed"])
def test_a_full_disk_stops_the_group_with_a_few_lines(trainer, monkeypatch, capsys, where):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if where == "the group":
        monkeypatch.setattr(os, "fsync", full)
    trainer.behave = full
    assert main("ppo", [*GROUP, "--seeds", "0-2", "--quiet"]) == 1
    said = capsys.readouterr().err
    assert "Error: The disk is full" in said and ("--resume group" in said) == (where == "a seed")


def test_a_complete_seed_is_resumed_if_its_model_is_stale_or_a_tracker_may_lack_rows(
    trainer, in_tmp
):
    assert main("ppo", [*GROUP, "--seeds", "0-1", "--set", "save_models=True"]) == 0
    for seed, step in enumerate([400, 0]):
        (last := in_tmp / f"group/seed-{seed}/models/last").mkdir(parents=True)
        (last / "model.json").write_text(json.dumps({"step": step}))
    for more, seeds in [([], [1]), (["--set", "trackers=mlflow"], [0, 1])]:
        trainer.jobs = []
        assert main("ppo", ["--resume", "group", "--jobs", "1", *more]) == 0
        assert [job.overrides["seed"] for job in trainer.jobs] == seeds


def test_a_config_file_that_is_edited_meanwhile_stops_the_group(trainer, in_tmp, capsys):
    def behave(keys, write, stop):
        if keys["seed"] == 2:
            trainer.jobs[-1].train(quiet=True)
        edit = "\ncfg['gamma'] = 0.5" if keys["seed"] else "\nother = {}"
        (in_tmp / "mine.py").write_text((in_tmp / "mine.py").read_text() + edit)
        write(0)

    trainer.behave = behave
    assert main("ppo", [*GROUP, "--seeds", "0-2", "--jobs", "1"]) == 1
    assert "gamma changed in" in capsys.readouterr().err
    assert not (in_tmp / "group" / "seed-2").exists()


def test_seeds_get_a_secret_that_no_file_has_and_a_resume_asks_for(trainer, in_tmp, capsys):
    (in_tmp / "remote.py").write_text(
        "import gymnasium\ndef make(api_key, size): return gymnasium.make('CartPole-v1')"
    )
    secret = ["--env-arg", "api_key=hunter2"]
    task = ["--env", "remote:make", "--env-arg", "size=3", *secret]
    assert main("ppo", [*GROUP, *task, "--seeds", "0"]) == 0
    assert main("ppo", ["--resume", "group", "--seeds", "1"]) == 2
    assert "--env-arg api_key=" in capsys.readouterr().err
    assert main("ppo", ["--resume", "group", "--seeds", "1", *secret]) == 0
    arguments = [folded(job.overrides)["env_kwargs"] for job in trainer.jobs]
    assert arguments == [{"size": 3, "api_key": "hunter2"}] * 2
    assert "hunter2" not in (in_tmp / "group" / "seeds.json").read_text()


def test_seed_lists():
    assert seed_list("7, 0–2,1") == [0, 1, 2, 7]
    for text in ("", "4-0", "-1", "a", "1.5", "0-99999999999999999999"):
        with pytest.raises(argparse.ArgumentTypeError):
            seed_list(text)
