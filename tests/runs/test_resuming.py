import json
import os
import re
import shutil

import keras
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward

from agents import DDPGAgent, PPOAgent
from agents.cli.train import main as train
from agents.config import LinearSchedule
from agents.errors import UsageError
from agents.results import compare, read_runs
from agents.runs.checkpoints import read_latest, save_checkpoint
from agents.runs.run_folder import locked
from tests.callbacks.events import scalars
from tests.probes import AnySpaces, Drift
from tests.small import ALGORITHMS, assert_same, long, rows_without_times, small, small_cfg

EVERYTHING_ON = {"num_envs": 2, "normalize_observations": True, "normalize_rewards": True}
EVERYTHING_ON |= {"adam_critic_alpha": LinearSchedule(0.01, 0, 200), "random_start_actions": 2}
EVERYTHING_ON |= {"eval_interval": 64, "eval_episodes": 1, "checkpoint_interval": 64}
RING = {"buffer_size": 40, "prioritized_replay": True}
COMPILED = {"environment": "agents/PointCircle-v0", "clip_eplength": 7}
GOALS = {"environment": "agents/BitFlip-v0", "env_kwargs": {"bits": 5}, "hindsight": True}


class Crash(keras.callbacks.Callback):
    """Ends the run at a step, without the checkpoint that a tidy stop would write."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def on_epoch_begin(self, epoch, logs):
        if self.model.step >= self.step:
            raise InterruptedError


def assert_same_run(one, other):
    states = [read_latest(run) for run in (one, other)]
    for state in states:
        del state["progress"]["wall_seconds"], state["progress"]["notes"]
    assert_same(*states)
    assert rows_without_times(one) == rows_without_times(other)
    assert scalars(one) == scalars(other)
    for name in ("best", "last"):
        models = [run / "models" / name / "model.json" for run in (one, other)]
        assert len({file.read_text() if file.exists() else None for file in models}) == 1


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", COMPILED),
        ("ppo", {"workers": 2}),
        ("trpo", {}),
        ("ddpg", RING | COMPILED),
        ("td3", RING),
        ("sac", RING | {"n_step": 3, "noise_correlation": 0.5, "policy_delay": 3}),
        ("dqn", RING | {"n_step": 3, "environment": "tests.errands:Doors", "action_mask": True}),
        ("dqn", RING | GOALS | {"n_step": 2, "workers": 2}),
        ("dqn", RING | {"environment": "tests.probes:Spot", "frame_stack": 2}),
        ("ppo_lagrangian", {}),
        ("lbpo", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_a_crashed_and_moved_run_ends_as_one_that_never_stopped(
    eager, tmp_path, caplog, algorithm, keys
):
    keys = EVERYTHING_ON | keys | {"total_steps": 128}
    small(algorithm, tmp_path / "straight", **keys).learn()
    crashed = small(algorithm, tmp_path / "crashed", **keys)
    with pytest.raises(InterruptedError):
        crashed.learn([Crash(96)])
    moved = (tmp_path / "crashed").rename(tmp_path / "moved")
    resumed = type(crashed).resume(moved, quiet=True)
    assert resumed.step == 64
    resumed.learn()
    assert_same_run(moved, tmp_path / "straight")
    assert "not exact" not in caplog.text and "has changed" not in caplog.text


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    small(run_dir=run, checkpoint_interval=16, ppo_clip=lambda step: 0.2).learn()
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


SAME_CODE = {"ppo_clip": lambda step: 0.2}


def test_a_changed_config_is_reported_by_key(run, caplog):
    PPOAgent.resume(run, small_cfg(**SAME_CODE))
    assert not caplog.text
    PPOAgent.resume(run, {"gamma": 0.5, "ppo_clip": lambda step: 0.3})
    assert "gamma, from 0.99 to 0.5" in caplog.text and "ppo_clip" in caplog.text


@pytest.mark.parametrize(
    ("kind", "cfg", "message"),
    [
        (PPOAgent, {}, "ppo_clip is Python code.*Give the config again"),
        (PPOAgent, SAME_CODE | {"hidden_sizes": (9,)}, "hidden_sizes cannot change"),
        (PPOAgent, SAME_CODE | {"shared_log_std": True}, "shared_log_std cannot change"),
        (PPOAgent, SAME_CODE | {"num_envs": 2}, "num_envs=1"),
        (DDPGAgent, {}, "python -m agents.ppo --resume"),
    ],
)
def test_a_config_that_cannot_go_on_is_refused(run, kind, cfg, message):
    with pytest.raises(UsageError, match=message):
        kind.resume(run, cfg)


def test_a_run_that_changed_on_the_way_is_no_seed_of_its_last_config(eager, tmp_path):
    small(run_dir=tmp_path / "whole", gamma=0.5, total_steps=48).learn()
    for seed, gamma in [(1, 0.5), (2, 0.9)]:
        small(run_dir=(run := tmp_path / str(seed)), gamma=gamma, seed=seed).learn()
        PPOAgent.resume(run, {"gamma": 0.5, "keep_models": 1}, quiet=True).learn(total_steps=48)
    groups = {group.label: list(group.scores) for group in compare(read_runs(tmp_path))}
    assert groups == {"ppo earlier_gamma=unset": [0, 1], "ppo earlier_gamma=0.9": [2]}


def test_a_model_does_not_load_with_code_that_was_edited_since(eager, in_tmp):
    text = f"cfg = {small_cfg()} | {{'reward_transform': lambda reward: 2 * reward}}"
    (in_tmp / "mine.py").write_text(text)
    assert train("ppo", ["--cfg", "mine.py", "--run-dir", "run"]) == 0
    assert PPOAgent.load("run").config.reward_transform(1) == 2
    (in_tmp / "mine.py").write_text(text.replace("2 * reward", "-reward"))
    with pytest.raises(UsageError, match="reward_transform is Python code"):
        PPOAgent.load("run")


def test_there_is_one_source_of_first_weights_and_load_takes_the_config_of_training(run):
    with pytest.raises(UsageError, match="both give the first policy"):
        small(model_load_path_prefix=run, demonstrations="shown.npz")
    loaded = PPOAgent.load(run, small_cfg(**SAME_CODE, demonstrations="shown.npz"))
    assert (loaded.step, loaded.config.demonstrations) == (32, None)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, caplog):
    os.truncate(run / "checkpoint/32.npz", 1000)
    assert PPOAgent.resume(run, SAME_CODE).step == 16
    assert "Going back to 16.npz" in caplog.text
    content = bytearray((run / "checkpoint/16.npz").read_bytes())
    content[content.index(b"NUMPY") + 128] ^= 1
    (run / "checkpoint/16.npz").write_bytes(content)
    with pytest.raises(UsageError, match=r"damaged.*model_load_path_prefix"):
        PPOAgent.resume(run, SAME_CODE)


def test_a_half_written_row_is_dropped(eager, run):
    with (run / "progress.csv").open("a") as file:
        file.write("4")
    PPOAgent.resume(run, SAME_CODE, quiet=True).learn(total_steps=48)
    assert [row["step"] for row in rows_without_times(run)] == ["16", "32", "48"]


def test_a_live_run_is_refused(run):
    with locked(run), pytest.raises(UsageError, match="still going"):
        PPOAgent.resume(run, SAME_CODE)


def test_an_environment_that_cannot_repeat_itself_resumes_and_says_so(eager, tmp_path, caplog):
    small(run_dir=tmp_path, environment="tests.probes:Unseeded", total_steps=16).learn()
    history = PPOAgent.resume(tmp_path, quiet=True).learn(total_steps=32).history
    assert history["step"] == [32] and "This resume is not exact" in caplog.text


BOX = spaces.Box(-1, 1, (1,))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("keys", "taken"), [("ba", BOX), ("ab", spaces.Box(0, 100, (1,)))], ids=["order", "bounds"]
)
def test_other_spaces_are_refused(eager, tmp_path, keys, taken, version):
    def environment(keys, taken):
        return lambda: AnySpaces(spaces.Dict([(key, BOX) for key in keys]), taken)

    small(run_dir=tmp_path, environment=environment("ab", BOX)).learn()
    if version == 1:
        state = read_latest(tmp_path)
        del state[".spaces"]
        save_checkpoint(tmp_path, 32, state)
    with pytest.raises(UsageError, match=r"was trained on the \w+ space"):
        PPOAgent.resume(tmp_path, {"environment": environment(keys, taken)})


def test_another_environment_gets_a_best_model_of_its_own(eager, run):
    old = (run / "models/best/model.json").read_text()
    harder = SAME_CODE | {"environment": lambda: TransformReward(Drift(), lambda r: r - 100)}
    PPOAgent.resume(run, harder, quiet=True).learn(total_steps=80)
    assert json.loads((run / "models/best/model.json").read_text())["step"] >= 32
    assert (run / "models/best-until-32/model.json").read_text() == old


def test_a_new_bound_on_observations_is_applied(eager, run):
    PPOAgent.resume(run, SAME_CODE | {"clip_observations": 0.5}, quiet=True).learn(total_steps=48)
    seen = PPOAgent.resume(run, SAME_CODE).normalizer.scaling((np.float32([[1e3, 0, -1e3]]),))
    assert np.abs(seen).max() == 0.5


@pytest.mark.parametrize("left", ["config.json", "events", "a partial checkpoint"])
def test_a_run_killed_before_its_first_checkpoint_starts_from_step_0(eager, run, finished, left):
    shutil.rmtree(run / "models"), shutil.rmtree(run / "checkpoint")
    (run / "progress.csv").write_text("")
    if left == "config.json":
        for path in [run / "progress.csv", *run.glob("events.out.*")]:
            path.unlink()
    if left == "a partial checkpoint":
        (run / "checkpoint").mkdir(), (run / "checkpoint/.0.npz.partial").touch()
    agent = PPOAgent.resume(run, SAME_CODE, quiet=True)
    assert agent.step == 0
    agent.learn()
    assert [row["step"] for row in rows_without_times(run)] == ["16", "32"]
    assert scalars(run).keys() == scalars(finished).keys()
    assert len(list(run.glob("events.out.*"))) == 1


def test_results_are_not_overwritten_if_only_the_checkpoints_are_gone(run):
    shutil.rmtree(run / "checkpoint")
    with pytest.raises(UsageError, match="holds no checkpoint"):
        PPOAgent.resume(run, SAME_CODE)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.rstrip(),
        lambda text: text + "," * text.partition("\n")[0].count(",") + "\n",
        lambda text: "\ufeff" + text.replace("\n", ",,\r\n") + "\n",
    ],
    ids=["no final newline", "a row of commas", "a mark and empty columns"],
)
def test_a_resaved_progress_file_loses_nothing(eager, run, resave):
    before, file = rows_without_times(run), run / "progress.csv"
    file.write_text(resave(file.read_text()), "utf-8")
    PPOAgent.resume(run, SAME_CODE, quiet=True).learn(total_steps=48)
    assert rows_without_times(run)[:-1] == before


def test_decimal_commas_are_refused_as_compare_refuses_them(eager, run):
    file = run / "progress.csv"
    file.write_text(text := re.sub(r"(-?\d+)\.(\d+(e-\d+)?)", r'"\1,\2"', file.read_text()))
    with pytest.raises(UsageError, match="decimal points"):
        PPOAgent.resume(run, SAME_CODE, quiet=True).learn(total_steps=48)
    assert file.read_text() == text


@pytest.mark.parametrize(
    "algorithm", [x if x in ("ppo_lagrangian", "sac") else long(x) for x in ALGORITHMS[1:]]
)
def test_the_resume_is_exact_under_xla(tmp_path, algorithm):
    keys = {"environment": "agents/CartPole-v1"} if algorithm == "dqn" else COMPILED
    straight = small(algorithm, tmp_path / "straight", **keys, total_steps=64)
    straight.learn()
    shutil.copytree(tmp_path / "straight", tmp_path / "stopped")
    straight.learn(total_steps=128)
    type(straight).resume(tmp_path / "stopped", quiet=True).learn(total_steps=128)
    assert_same_run(tmp_path / "stopped", tmp_path / "straight")
