import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import agents
from agents import check
from agents.cli.train import main as train
from agents.diagnose import main
from agents.imitation.source_scores import in_words
from tests.results.stand_ins import write_run
from tests.small import small, small_cfg

TRIP = "benchmarks.diagnosis.plants:Trip"
NOISE = np.random.default_rng(0).normal(size=40)
LEARNED = (10 * np.minimum(np.arange(40), 10) + NOISE).tolist()


def test_a_policy_that_learns_to_fail_is_told_so_and_the_keys_mend_it(in_tmp, capsys):
    assert train("ppo", ["--env", TRIP, "--set", "total_steps=3e4", "--run-dir", "run"]) == 0
    said = capsys.readouterr()
    assert "The first policy scored -" in said.out and ", length " in said.err
    assert said.out.count("ends_early: Episodes shrank") == 1 and "ends_early" not in said.err
    code = (
        "import sys; from agents.diagnose import main; main(['run', '--json', '--plot', 'a.svg'])"
        "; assert not {'tensorflow', 'benchmarks'} & {*sys.modules}"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert found == agents.diagnose_run("run")
    assert list(found[0]) == ["finding", "evidence", "advice", "set"]
    assert "ends_early" in Path("a.svg").read_text()

    mended = agents.PPOAgent({"environment": TRIP, "total_steps": 30_000} | found[0]["set"])
    mended.learn()
    assert mended.episodes.recent.lengths.mean() > 90
    assert "ends_early" not in capsys.readouterr().err


def test_a_healthy_run_gets_one_line_or_an_empty_list(tmp_path, capsys):
    run = str(write_run(tmp_path, LEARNED))
    assert (main([run]), main([run, "--json"])) == (0, 0)
    assert capsys.readouterr().out == "The diagnosis found nothing wrong.\n[]\n"


def test_a_group_names_the_seeds_of_each_finding(tmp_path):
    for seed, returns in enumerate([LEARNED, NOISE.tolist(), NOISE[::-1].tolist(), [1]]):
        write_run(tmp_path / f"seed-{seed}", returns, seed=seed)
    (found,) = agents.diagnose_run(tmp_path)
    assert (found["finding"], found["seeds"]) == ("no_progress", [1, 2])
    assert found["evidence"].startswith("In 2 of 3 seeds (1, 2).")
    assert main([str(tmp_path), "--plot", str(tmp_path / "a.png")]) == 0


def test_a_live_run_is_told_to_go_on(tmp_path):
    (found,) = agents.diagnose_run(write_run(tmp_path, list(range(40)), total_steps=10**6))
    assert (found["finding"], found["set"]) == ("still_improving", {})


def test_bad_input_gets_one_line(tmp_path, capsys):
    short = write_run(tmp_path / "mixed/short", [1, 2, 3])
    write_run(tmp_path / "mixed/other", LEARNED, environment="Other-v0")
    (tmp_path / "empty").mkdir()
    faults = {short: "too short to judge", tmp_path / "empty": "no run", short.parent: "several"}
    faults[write_run(tmp_path / "new", [])] = "0 episodes ended"
    for folder, message in faults.items():
        assert main([str(folder)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line


def test_a_run_without_a_folder_ends_with_its_findings_too(eager, capsys):
    agents.PPOAgent(small_cfg(environment="tests.probes:Counting", total_steps=160)).learn()
    assert "never_rewarded: All 53 episodes returned 6" in capsys.readouterr().err


def test_a_resumed_run_has_the_same_evidence(eager, tmp_path):
    small("sac", tmp_path / "whole", total_steps=64).learn()
    small("sac", tmp_path / "parts", total_steps=16).learn()
    agents.SACAgent.resume(tmp_path / "parts", {"total_steps": 64}, quiet=True).learn()
    whole, parts = (dict(np.load(tmp_path / x / "evidence.npz")) for x in ("whole", "parts"))
    assert len(whole["first"]) and len(whole["sample/reward"]) == 64
    np.testing.assert_equal(whole, parts)


@pytest.mark.parametrize(
    ("arguments", "warnings"),
    [
        ([TRIP], {"Ending early pays"}),
        ([TRIP, "--env-arg", "gain=5"], {"Ending early pays", "at once"}),
        (["MountainCar-v0"], {"never meets a reward"}),
        (["CartPole-v1"], set()),
        (["benchmarks.diagnosis.plants:Maze"], set()),
    ],
)
def test_the_check_says_it_beforehand(in_tmp, capsys, arguments, warnings):
    assert check.main(["--env", *arguments]) == 0
    said = capsys.readouterr().out
    assert {
        x for x in ("Ending early pays", "at once", "never meets a reward") if x in said
    } == warnings


class Remembering:
    """It turns about at each step, which no observation shows."""

    def reset(self):
        self.side = 0

    def __call__(self, observation):
        self.side = 1 - self.side
        return self.side


def test_a_clone_far_under_its_source_says_so():
    def scores(controller):
        keys = {"demonstrations": controller, "demonstration_steps": 300, "total_steps": 0}
        return in_words(small(environment="tests.test_diagnose:Turns", **keys).demonstration_scores)

    assert "far under its source" in scores(Remembering())
    assert "far under" not in scores(lambda observation: 1)


class Turns(gymnasium.Env):
    """An action that differs from the last one earns 1."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.last, self.time = 0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, self.last, self.time = float(action != self.last), action, self.time + 1
        return np.zeros(1, np.float32), reward, False, self.time == 10, {}
