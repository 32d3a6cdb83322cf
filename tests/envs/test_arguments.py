"""`env_kwargs`, `env_wrappers`, and the environment of evaluation."""

import functools
import json
import shlex
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from agents import PPOAgent, check, evaluate, export
from agents.cli.train import main as train
from agents.config import LinearSchedule
from agents.config.stored import holds_code, record_value, restore_value
from agents.envs.source import EnvSource
from agents.errors import UsageError
from tests.corridor import Corridor, Widened
from tests.small import assert_same, rollout, rows_without_times, small, small_cfg

pytestmark = pytest.mark.usefixtures("eager", "in_tmp")

CORRIDOR, WIDENED = "tests.corridor:Corridor", "tests.corridor:Widened"
SMALL = [f"--set={k}={v}" for k, v in small_cfg().items() if k not in ("environment", "log_dir")]


def trained(*flags, run="run"):
    assert train("ppo", [*SMALL, "--quiet", "--run-dir", run, *flags]) == 0
    return Path(run)


@pytest.fixture
def score(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert evaluate.main([*map(str, arguments), "--json", "--episodes=2"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "wrappers",
    [
        [WIDENED, (Widened, {"extra": 8})],
        (lambda env: Widened(env), functools.partial(Widened, extra=8)),
        ["tests.corridor.Widened", [WIDENED, {"extra": 8}]],
    ],
)
def test_arguments_and_wrappers_reach_every_copy_innermost_first(wrappers, workers):
    keys = {"env_kwargs": {"length": 5}, "env_wrappers": wrappers, "workers": workers}
    transitions, _ = rollout(small(environment=Corridor, **keys))
    assert transitions.observation[0][0, 0].tolist() == [0, 5, 7, 8]


def test_one_command_trains_and_the_others_need_no_further_argument(score, capsys, caplog):
    wrappers = ["--wrapper", f"{WIDENED}(extra=3)", "--wrapper", "gymnasium.wrappers:ClipAction"]
    run = trained("--env", CORRIDOR, "--env-arg", "length=4", "--env-arg", "pay = 2", *wrappers)
    assert json.loads((run / "config.json").read_text())["env_kwargs"] == {"length": 4, "pay": 2}
    assert score(run)["mean_return"] == 8
    assert score(run, "--env-arg", "pay=3")["mean_return"] == 12
    assert score(run, "--env-arg", "none")["mean_return"] == 3
    assert check.main([str(run), "--steps=50"]) == 0
    assert "(3,)" in capsys.readouterr().out
    assert train("ppo", ["--resume", "run", "--set", "total_steps=48", "--env-arg", "pay=5"]) == 0
    assert float(rows_without_times(run)[-1]["episode_return"]) == 20

    assert export.main([str(run), "--format", "savedmodel", "--out", "out"]) == 0
    about = json.loads(Path("out.json").read_text())
    assert about["needs_wrappers"] == [WIDENED, "gymnasium.wrappers:ClipAction"]
    assert about["env_wrappers"][0] == [WIDENED, {"extra": 3}] and WIDENED in caplog.text


def test_a_wrapper_that_leaves_the_observation_alone_is_not_asked_for(tmp_path):
    limit = (gymnasium.wrappers.TimeLimit, {"max_episode_steps": 2})
    folder = small(environment=Corridor, env_wrappers=[limit, Widened]).save_model(tmp_path)
    assert json.loads((folder / "model.json").read_text())["needs_wrappers"] == [WIDENED]


def test_a_registered_id_takes_its_own_arguments_and_those_of_make():
    kwargs = {"map_name": "8x8", "is_slippery": False, "max_episode_steps": 2}
    with EnvSource("FrozenLake-v1", kwargs).make() as env:
        env.reset(seed=0)
        assert [env.step(1)[::3] for _ in range(2)] == [(8, False), (16, True)]


def test_a_built_in_task_with_arguments_does_not_train_on_its_plain_twin():
    agent = small(environment="agents/CartPole-v1", env_kwargs={"sutton_barto_reward": True})
    assert rollout(agent)[0].reward.max() == 0


def test_an_id_of_another_package_trains_and_evaluates(score):
    register = f"import gymnasium; gymnasium.register('hall-v0', {CORRIDOR!r})"
    Path("their_package.py").write_text(register)
    run = trained("--env", "their_package:hall-v0")
    del gymnasium.registry["hall-v0"], sys.modules["their_package"]
    assert score(run)["mean_return"] == 3
    del gymnasium.registry["hall-v0"], sys.modules["their_package"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (f"--env {CORRIDOR} --env-arg lenght=4", "no argument 'lenght'. Did you mean 'length'?"),
        ("--env FrozenLake-v1 --env-arg is_slipery=False", "Did you mean 'is_slippery'?"),
        ("--env FrozenLake-v1 --env-arg map_name=9x9", "map_name='9x9'"),
        ("--env tests.probes:Drift --env-arg size=3", "no argument 'size'"),
        (f"--env {CORRIDOR} --wrapper nowhere:Wrapper", "nowhere:Wrapper cannot be imported"),
        (f"--env {CORRIDOR} --wrapper tests.corridor:Widend", "Did you mean 'Widened'?"),
        (f"--env {CORRIDOR} --wrapper Widened", "'Widened' is not a callable"),
        (f"--env {CORRIDOR} --wrapper tests.corridor:forgetful", "forgetful returned NoneType"),
        (f"--env {CORRIDOR} --wrapper '{WIDENED}(exra=1)'", "no argument 'exra'"),
        (f"--env {CORRIDOR} --wrapper gymnasium.wrappers:TimeLimit", "max_episode_steps"),
        (f"--env {CORRIDOR} --set env_schedules.lenght=4", "'lenght'. Did you mean 'length'?"),
        (f"--env {CORRIDOR} --set eval_environment=CartPole-v1", "eval_environment does not fit"),
        (f"--env {CORRIDOR} --set eval_env_kwargs.pai=1", "by eval_env_kwargs"),
        ("--env tests.corridor:corridors --set num_envs=2", "num_envs is 2, but the vector"),
        ("--env highway-fast-v0", "name that first: package:highway-fast-v0"),
        ("--env ALE/Pong-v5", "needs the 'atari' extra"),
        ("--cfg atari", "needs the 'atari' extra"),
        ("--env CartPole-v1 --set n_stack=4", "'frame_stack'"),
    ],
)
def test_bad_input_is_named_before_any_folder_is_made(flags, said, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert train("ppo", shlex.split(flags)) == 2
    error = capsys.readouterr().err
    assert said in error and "Ant-v" not in error and not Path("logs").exists()


def test_evaluation_has_its_own_arguments_on_top_of_trainings(score):
    keys = {"env_kwargs": {"length": 4}, "eval_env_kwargs": {"pay": 10}, "eval_interval": 16}
    logs = small(run_dir="run", environment=Corridor, env_wrappers=Widened, **keys).learn().history
    assert (logs["episode_return"][-1], logs["eval_return"][-1]) == (4, 40)
    assert (score("run")["mean_return"], score("run", "--as-trained")["mean_return"]) == (40, 4)


@pytest.mark.parametrize(
    ("keys", "said", "flags"),
    [
        ({"environment": lambda: Corridor()}, "--env ID|module:callable", ["--env", CORRIDOR]),
        (
            {"environment": gymnasium.make("Pendulum-v1")},
            "--env Pendulum-v1",
            ["--env=Pendulum-v1"],
        ),
        ({"env_wrappers": [lambda env: Widened(env)]}, "--wrapper", ["--wrapper", WIDENED]),
        ({"env_kwargs": {"render_mode": object()}}, "--env-arg render_mode=", ["--env-arg=none"]),
    ],
)
def test_what_cannot_be_rebuilt_is_asked_for(keys, said, flags, score, capsys):
    folder = small(**{"environment": Corridor, **keys}).save_model("run")
    assert evaluate.main([str(folder)]) == 2
    assert said in capsys.readouterr().err
    assert score(folder, *flags)["episodes"] == 2


@pytest.mark.parametrize(
    "flags", [["--env-arg", "pay=2"], ["--wrapper", "gift_code:touch(path='it is \"here\"')"]]
)
def test_a_strangers_arguments_and_wrappers_run_only_once_they_are_named(
    flags, monkeypatch, capsys
):
    Path("gift_code.py").write_text(
        "def touch(env, path):\n    open(path, 'w').close()\n    return env"
    )
    trained("--env", "FrozenLake-v1" if "--wrapper" in flags else CORRIDOR, *flags)
    (mark := Path('it is "here"')).unlink(missing_ok=True)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path.cwd() / "another user"))
    own = [] if "--wrapper" in flags else ["--env", CORRIDOR]
    commands = (evaluate.main, check.main, lambda x: train("ppo", ["--resume", *x]))
    for command in commands:
        assert command(["run", *own]) == 2 and not mark.exists()
    named = shlex.split(capsys.readouterr().err.splitlines()[-1].rpartition("or with: ")[2])
    assert evaluate.main(["run", *own, *named]) == 0
    assert mark.exists() == ("--wrapper" in flags)
    sys.modules.pop("gift_code", None)


def test_a_wrapper_that_is_code_resumes_with_its_config_and_is_asked_for_without():
    keys = {"environment": CORRIDOR, "env_wrappers": [(Widened, {"extra": 1})]}
    (whole := small(**keys, total_steps=48)).learn()
    small(run_dir="run", **keys).learn()
    with pytest.raises(UsageError, match="env_wrappers is Python code"):
        PPOAgent.resume("run")
    (resumed := PPOAgent.resume("run", keys | {"total_steps": 48}, quiet=True)).learn()
    assert_same(resumed.get_weights(), whole.get_weights())


@pytest.mark.parametrize(
    "value",
    [
        (3, [4, (5,)]),
        {1: "a", (2, 3): None},
        {"code": "x", "fingerprint": "y"},
        {"schedule": "LinearSchedule"},
        {"$tuple": [1]},
        Path("a b/c.xml"),
        np.float32([[1, 2]]),
        LinearSchedule(1.0, 2.0, 3.0),
        float("inf"),
    ],
)
def test_an_argument_comes_back_from_json_as_it_was(value):
    recorded = json.loads(json.dumps(record_value({"argument": value})))
    assert not holds_code(recorded) and repr(restore_value(recorded)) == repr({"argument": value})


def test_a_single_copy_evaluates_a_vector_without_its_arguments(score):
    keys = {"env_kwargs": {"count": 2, "pay": 2}, "eval_environment": CORRIDOR, "eval_interval": 32}
    agent = small(run_dir="run", environment="tests.corridor:corridors", **keys)
    assert agent.learn().history["eval_return"][-1] == score("run")["mean_return"] == 6


def test_six_values_pass_through_gymnasiums_wrappers():
    class Six(Corridor):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward, 2.0, *rest

    agent = small(
        environment=Six, env_wrappers=[(gymnasium.wrappers.TimeLimit, {"max_episode_steps": 2})]
    )
    assert agent.learn().history["episode_cost"] == [4, 4]
