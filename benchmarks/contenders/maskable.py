"""sb3-contrib's MaskablePPO on a padded list, for a given time. Prints its returns."""

import json
import sys
import time
from typing import Any

from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import agents
from benchmarks.sets.tasks import EPISODES, TASKS


class Remembering(ActionMasker):
    """The marker of the latest observation is the mask."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, lambda _: self._present > 0)

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._present = result[0]["present"]
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._present = result[0]["present"]
        return result


def main(name: str, seed: int, seconds: float) -> None:
    """It gets eight copies and normalisation, as ours does, and rows for the largest test."""
    make, _, tests = TASKS[name]
    rows = {"rows": tests[-1]["most"]} if tests[-1] else {}
    copies = DummyVecEnv([lambda: Remembering(make(**rows))] * 8)
    boxes = [x for x in copies.observation_space if x != "present"]
    envs, end = VecNormalize(copies, norm_obs_keys=boxes), time.perf_counter() + seconds
    model = MaskablePPO("MultiInputPolicy", envs, n_steps=256, batch_size=256, seed=seed)
    model.learn(10**9, lambda *_: time.perf_counter() < end)

    def act(observation: Any) -> int:
        seen, mask = envs.normalize_obs(observation), observation["present"] > 0
        return int(model.predict(seen, deterministic=True, action_masks=mask)[0])

    played = (
        agents.evaluate_policy(act, make, env_kwargs=x | rows, episodes=EPISODES[name])
        for x in tests
    )
    returns = [x.returns.tolist() for x in played]
    print(json.dumps({"returns": returns, "steps": model.num_timesteps}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
