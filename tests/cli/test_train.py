import json
import subprocess
import sys

import pytest

from agents.cli.train import main
from tests.small import ALGORITHMS, rows_without_times, small_cfg

pytestmark = pytest.mark.usefixtures("in_tmp")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_list_needs_no_tensorflow(algorithm):
    script = "import runpy, sys; sys.modules['tensorflow'] = None; "
    script += f"runpy.run_module('agents.{algorithm}', run_name='__main__')"
    listed = subprocess.check_output([sys.executable, "-c", script, "--list"], text=True)
    assert ("taxi" if algorithm == "dqn" else "half_cheetah") in listed


def test_a_users_file_trains_and_is_extended_with_its_code_and_earlier_sets(
    eager, in_tmp, capsys, caplog
):
    own = in_tmp / "own.py"
    own.write_text(f"cfg = {small_cfg(total_steps=16)} | {{'ppo_clip': lambda step: 0.2}}")
    run = "it's a run"
    assert main("ppo", ["--cfg", "own.py", "--set", "gamma=0.5", "--run-dir", run]) == 0
    assert "--logdir '" in capsys.readouterr().out
    assert main("ppo", ["--resume", run]) == 0
    assert "This run is complete" in capsys.readouterr().out
    own.write_text(own.read_text() + " | {'epochs': 9}")
    assert main("ppo", ["--resume", run, "--set", "total_steps=32", "--quiet"]) == 0
    assert "epochs has changed in" in caplog.text
    assert [row["step"] for row in rows_without_times(in_tmp / run)] == ["16", "32"]
    document = json.loads((in_tmp / run / "config.json").read_text())
    assert (document["gamma"], document["epochs"]) == (0.5, 1)


def test_a_moved_file_brings_its_secret_and_undoes_no_earlier_argument(eager, in_tmp):
    (in_tmp / "keyed.py").write_text(
        "from tests.probes import Drift\ndef make(api_key, size):\n"
        "    assert (api_key, size) == ('hunter2', 4)\n    return Drift()"
    )
    cfg = small_cfg(environment="keyed:make", env_kwargs={"api_key": "hunter2", "size": 3})
    (in_tmp / "own.py").write_text(f"cfg = {cfg}")
    assert main("ppo", ["--cfg", "own.py", "--env-arg", "size=4", "--run-dir", "run"]) == 0
    (in_tmp / "own.py").rename("moved.py")
    assert main("ppo", ["--resume", "run", "--cfg", "moved.py"]) == 0


def test_a_sys_exit_in_a_config_file_is_no_success(in_tmp, capsys):
    (in_tmp / "own.py").write_text("raise SystemExit(0)")
    assert main("ppo", ["--cfg", "own.py", "--seeds", "0-1"]) == 1
    assert "sys.exit(0)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "--cfg or --env"),
        ("--cfg cartpol", 2, "Did you mean 'cartpole'"),
        ("--env CartPole-v9", 2, "Did you mean 'CartPole-v1'"),
        ("--env CartPole-v1 --set batch_size=8", 2, "'batchsize'"),
        ("--env CartPole-v1 --device gpu:7", 2, "not present"),
        ("--env CartPole-v1 --set model_load_path_prefix=absent", 2, "absent does not exist"),
        ("--resume absent", 2, "Give the folder of a run"),
        ("--env tests.test_check:poisoned --quiet --set log_dir=None", 1, "reward is nan"),
    ],
)
def test_bad_input_gets_a_few_lines_and_leaves_nothing(in_tmp, capsys, arguments, status, message):
    assert main("ppo", arguments.split()) == status
    said = capsys.readouterr().err
    assert message in said and len(said.splitlines()) <= 3
    assert not list(in_tmp.iterdir())
