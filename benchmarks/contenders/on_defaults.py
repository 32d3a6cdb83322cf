"""One library's PPO on its own defaults, until its policy reaches a return. Prints the seconds."""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium

import agents

_CHECKS, _EPISODES = 50, 10


class Judge:
    """Plays the policy now and then, with the clock stopped."""

    def __init__(self, work: dict[str, Any]) -> None:
        self._work, self._due, self._paused = work, 0.0, 0.0
        self.seconds: float | None = None

    def is_over(self, step: int, policy: Callable[[], Any]) -> bool:
        work, now = self._work, time.time()
        spent = now - work["began"] - self._paused
        if step and step >= self._due:
            self._due = step + work["cfg"]["total_steps"] / _CHECKS
            played = agents.evaluate_policy(
                policy(), work["cfg"]["environment"], episodes=_EPISODES
            )
            self.seconds = spent if played.mean_return >= work["bar"] else None
            self._paused += time.time() - now
        return self.seconds is not None or spent > work["patience"]


def ours(work: dict[str, Any], judge: Judge) -> None:
    agent = agents.PPOAgent(work["cfg"] | {"log_dir": work["folder"]}, work["seed"], quiet=True)
    import keras

    def check(epoch: int, logs: dict[str, Any]) -> None:
        agent.stop_training = judge.is_over(agent.step, agent.policy)

    agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=check))


def peer(work: dict[str, Any], judge: Judge) -> None:
    package = importlib.import_module({"SB3": "stable_baselines3", "SBX": "sbx"}[work["library"]])
    model = package.PPO("MlpPolicy", gymnasium.make(work["cfg"]["environment"]), seed=work["seed"])

    def act(observation: Any) -> Any:
        action = model.predict(observation, deterministic=True)[0]
        return action.item() if action.ndim == 0 else action

    def goes_on(*_: Any) -> bool:
        has_updated = model.num_timesteps % model.n_steps == 1
        return not (has_updated and judge.is_over(model.num_timesteps - 1, lambda: act))

    model.learn(work["cfg"]["total_steps"], goes_on)


if __name__ == "__main__":
    work = json.loads(sys.argv[1])
    (ours if work["library"] == "ours" else peer)(work, judge := Judge(work))
    print(json.dumps(judge.seconds))
