import numpy as np
import pytest

from agents.check import main
from tests.probes import Counting, Drift, Faulty


class Leaky(Drift):
    """Every episode is seeded, but each remembers how many came before."""

    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.episodes, *rest


def endless():
    return Counting(length=10**9)


def poisoned():
    return Faulty(lambda o, r, *rest: (o, np.nan, *rest), at=40)


@pytest.mark.parametrize(
    ("environment", "findings"),
    [
        (
            "CartPole-v1",
            ["checker passes", "resume is exact", "None is reported", "ppo, trpo, dqn If steps"],
        ),
        (
            "tests.probes:Drift",
            ["Above zero on", "ppo, trpo, sac, ddpg, td3, ppo_lagrangian, lbpo"],
        ),
        (
            "tests.probes:Counting",
            ["from 1 to 3", "last 3.0 steps, and return 6", "sac, ddpg, td3 If steps"],
        ),
        ("tests.probes:Unseeded", ["checker objects", "resume is not exact"]),
        ("tests.test_check:Leaky", ["resume is not exact"]),
        ("tests.test_check:endless", ["set clip_eplength"]),
        ("agents/Pendulum-v1", ["inside XLA"]),
    ],
)
def test_the_report(in_tmp, capsys, environment, findings):
    assert main(["--env", environment, "--steps", "200"]) == 0
    report = capsys.readouterr().out.replace("\n" + " " * 14, " ")
    assert [finding for finding in findings if finding not in report] == []


@pytest.mark.parametrize(
    ("environment", "status", "message"),
    [("tests.test_check:poisoned", 1, "step 40: The reward is nan"), ("Nope-v0", 2, "Unknown")],
)
def test_an_environment_that_cannot_train_fails(in_tmp, capsys, environment, status, message):
    assert main(["--env", environment]) == status
    assert message in capsys.readouterr().err
