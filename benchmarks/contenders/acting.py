"""One library's side of benchmarks.predict. Imports are late, since they are what is timed."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Act = Callable[[np.ndarray], Any]


def save(library: str, environment: str, folder: Path) -> None:
    import gymnasium

    if library == "ours":
        from agents import PPOAgent

        PPOAgent({"environment": environment, "log_dir": None}).save_model(folder)
        env = gymnasium.make(environment)
        np.save(folder / "observations.npy", [env.reset(seed=seed)[0] for seed in range(200)])
    else:
        from stable_baselines3 import PPO

        PPO("MlpPolicy", environment, device="cpu").save(folder / "sb3.zip")


def load(library: str, folder: Path) -> Act:
    if library == "ours":
        from agents import load_policy

        return load_policy(folder / "models" / "0")
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model = PPO.load(folder / "sb3.zip", device="cpu")
    return lambda observation: model.predict(observation, deterministic=True)


def act(library: str, folder: Path) -> dict[str, float]:
    observations = list(np.load(folder / "observations.npy"))
    policy = load(library, folder)
    policy(observations[0])
    first_action_at, laps = time.time(), []
    for _ in range(15):
        start = time.perf_counter()
        for observation in observations:
            policy(observation)
        laps.append((time.perf_counter() - start) / len(observations))
    return {"first_action_at": first_action_at, "call": float(np.median(laps))}


if __name__ == "__main__":
    library, job, environment, folder = sys.argv[1:]
    if job == "save":
        save(library, environment, Path(folder))
    else:
        print(json.dumps(act(library, Path(folder))))
