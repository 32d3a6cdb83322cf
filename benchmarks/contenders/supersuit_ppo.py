"""SB3's PPO on simple_spread through SuperSuit, for a given time. Prints a seat's mean return."""

import json
import sys
import time

import supersuit
from mpe2 import simple_spread_v4
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecNormalize

import agents


def main(seed: int, seconds: float, games: int) -> None:
    """With the copies and the batch of PettingZoo's tutorial, and normalisation as ours has."""
    set_random_seed(seed)
    seats = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    envs = VecNormalize(supersuit.concat_vec_envs_v1(seats, 8, base_class="stable_baselines3"))
    model, end = PPO("MlpPolicy", envs, n_steps=256, batch_size=256), time.perf_counter() + seconds
    model.learn(10**9, lambda *_: time.perf_counter() < end)

    def act(observation: object) -> int:
        return int(model.predict(envs.normalize_obs(observation), deterministic=True)[0])

    played = agents.evaluate_policy(act, simple_spread_v4.parallel_env, episodes=games)
    print(json.dumps({"return": played.mean_return, "steps": model.num_timesteps}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
