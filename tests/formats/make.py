"""Adds the present format's runs: `python -m tests.formats.make`. Earlier ones are never remade."""

import json
import shutil
from pathlib import Path

import numpy as np

from agents.config import LinearSchedule
from agents.system.storage import FORMAT_VERSION
from tests.small import flat, small

COMMON = {"environment": "agents/PointCircle-v0", "num_envs": 2, "clip_eplength": 7}
COMMON |= {"adam_critic_alpha": LinearSchedule(0.01, 0, 200), "checkpoint_interval": 1000}
RUNS = {
    "ppo": {"environment": "CartPole-v1"},
    "trpo": {"exploration_repeat": 3},
    "ddpg": {"environment": "Pendulum-v1", "prioritized_replay": True},
    "td3": {"exploration_repeat": 3},
    "sac": {"n_step": 3},
    "dqn": {"environment": "CartPole-v1", "n_step": 2},
    "lbpo": {"noise_sigma": None},
    "ppo_lagrangian": {},
    "cpo": {},
}

if __name__ == "__main__":
    for algorithm, keys in RUNS.items():
        folder = Path(__file__).with_name(str(FORMAT_VERSION)) / algorithm
        if folder.exists():
            continue
        agent = small(algorithm, folder, **COMMON | keys, total_steps=64)
        agent.learn()
        for repeated in (folder / "models/64", folder / "models/best"):
            shutil.rmtree(repeated, ignore_errors=True)  # an unsafe run has no best
        shape = (8, *agent.observations.space.shape)
        observations = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        expected = {
            "observations": observations.tolist(),
            "actions": [np.asarray(agent.act(each)).tolist() for each in observations],
            "critic": flat(agent.critic.weights).tolist(),
        }
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
