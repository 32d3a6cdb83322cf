import pytest

from agents import PPOAgent
from agents.envs import resumable
from tests.probes import Cartridge
from tests.small import assert_same, small


def loads_in(agent):
    Cartridge.loads = 0
    return agent.learn().history["episodes"][-1], Cartridge.loads


def test_every_reset_has_a_seed_but_for_atari_or_on_request(eager, monkeypatch):
    keys = {"environment": Cartridge, "total_steps": 96, "normalize_observations": False}
    keys |= {"normalize_rewards": False}
    assert loads_in(small(**keys)) == (32, 33)
    assert loads_in(small(**keys, reseed_interval=16)) == (32, 3)
    monkeypatch.setattr(Cartridge, "__module__", "ale_py.env")
    assert loads_in(small(**keys)) == (32, 3)
    monkeypatch.setattr(resumable, "_MOST_UNSEEDED", 10)  # long episodes would be dear to replay
    assert loads_in(small(**keys)) == (32, 9)


@pytest.mark.parametrize(
    "keys", [{}, {"workers": 2}, {"random_start_actions": 3, "clip_eplength": 2}]
)
def test_the_resume_is_still_exact(eager, tmp_path, caplog, keys):
    keys = keys | {"environment": Cartridge, "num_envs": 2, "reseed_interval": 5}
    straight = small(**keys, total_steps=96)
    straight.learn()
    small(run_dir=tmp_path, **keys).learn()
    resumed = PPOAgent.resume(tmp_path, keys, quiet=True)
    resumed.learn(total_steps=64), resumed.learn(total_steps=96)
    assert_same(resumed.get_weights(), straight.get_weights())
    assert "not exact" not in caplog.text


def test_an_environment_that_draws_from_np_random_cannot_tell(eager):
    every, few = (small(reseed_interval=n, random_start_actions=2, total_steps=64) for n in (1, 16))
    every.learn(), few.learn()
    assert_same(every.get_weights(), few.get_weights())
