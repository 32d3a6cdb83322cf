"""Stable-Baselines3, sb3-contrib or SBX, set up from our config keys. Runs in the peers' venv."""

import importlib
import json
import math
import sys
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from agents.config.stored import restore_value
from agents.system.seeding import Stream, derive_seed
from benchmarks.contenders.stopwatch import Stopwatch

_RATES = ("adam_actor_alpha", "adam_critic_alpha")


class Laps(BaseCallback):
    def __init__(self, stopwatch: Stopwatch, warmup_steps: int) -> None:
        super().__init__()
        self._stopwatch, self._warmup_steps = stopwatch, warmup_steps

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps > self._warmup_steps:
            self._stopwatch.lap(self.model.num_timesteps)

    _on_training_end = _on_rollout_start

    def _on_step(self) -> bool:
        return True


class Rates(BaseCallback):
    """SBX's DDPG and TD3 keep their first learning rates, so this follows the schedules."""

    def __init__(self, keys: dict[str, Any]) -> None:
        super().__init__()
        self._keys = keys

    def _on_rollout_end(self) -> None:
        policy = self.model.policy
        for state, name in zip((policy.actor_state, policy.qf_state), _RATES, strict=True):
            rate = value_at(self._keys[name], self.model.num_timesteps)
            state.opt_state.hyperparams["learning_rate"] = np.float32(rate)

    def _on_step(self) -> bool:
        return True


class MaskFromInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """MaskablePPO asks for the mask by a method."""

    def reset(self, **options: Any) -> Any:
        self._latest: Any = self.env.reset(**options)
        return self._latest

    def step(self, action: Any) -> Any:
        self._latest = self.env.step(action)
        return self._latest

    def action_masks(self) -> np.ndarray:
        return self._latest[-1]["action_mask"]


def value_at(recorded: Any, step: int) -> float:
    value = restore_value(recorded)
    return value(step) if callable(value) else value


def needs_rates(work: dict[str, Any]) -> bool:
    if work["library"] != "SBX" or work["algorithm"] not in ("ddpg", "td3"):
        return False
    return any(callable(restore_value(work["keys"][name])) for name in _RATES)


def options(work: dict[str, Any], action_size: int) -> dict[str, Any]:
    keys, algorithm = work["keys"], work["algorithm"]

    def rate(remaining: float) -> float:
        return value_at(keys["adam_critic_alpha"], int((1 - remaining) * keys["total_steps"]))

    common = {
        "learning_rate": rate,
        "batch_size": keys["batchsize"],
        "gamma": keys["gamma"],
        "policy_kwargs": {"net_arch": keys["hidden_sizes"]},
    }
    if keys.get("memory"):
        common["policy_kwargs"]["lstm_hidden_size"] = keys["memory_size"]
        if work.get("shared"):  # one LSTM, as we have; by default the critic has its own
            common["policy_kwargs"] |= {"shared_lstm": True, "enable_critic_lstm": False}
    if algorithm == "ppo":
        return common | {
            "gae_lambda": keys["gae_lambda"],
            "n_steps": keys["rollout"] // keys["num_envs"],
            "n_epochs": keys["epochs"],
            "clip_range_vf": keys["vest_clip"] if work["library"] == "SB3" else None,
            "ent_coef": keys["entropy_factor"],
        }
    if algorithm == "trpo":
        return common | {
            "n_steps": keys["rollout"] // keys["num_envs"],
            "cg_max_steps": keys["cg_iters"],
            "cg_damping": keys["cg_damping"],
            "n_critic_updates": keys["critic_epochs"],
        }
    common |= {
        "tau": keys["tau"],
        "learning_starts": keys["warmup_steps"],
        "train_freq": keys["block_steps"] * keys["transitions_per_step"],
        "gradient_steps": keys["block_steps"] * keys["gradient_updates_per_step"],
        "n_steps": keys["n_step"],
    }
    if algorithm == "dqn":
        epsilon = restore_value(keys["exploration_rate"])
        return common | {
            "learning_rate": rate if work["library"] == "SB3" else rate(1),
            "target_update_interval": keys["target_update_interval"],
            "exploration_final_eps": epsilon(keys["total_steps"]),
        }
    if work["library"] == "SBX":
        actor_rate, critic_rate = (value_at(keys[name], 0) for name in _RATES)
        common |= {"learning_rate": actor_rate, "qf_learning_rate": critic_rate}
        common["policy_kwargs"]["layer_norm"] = keys["critic_layer_norm"]
    if needs_rates(work):
        import optax  # late, since JAX would count in SB3's start-up

        common["policy_kwargs"]["optimizer_class"] = optax.inject_hyperparams(optax.adam)
    if algorithm == "sac":
        delay = {"policy_delay": keys["policy_delay"]} if work["library"] == "SBX" else {}
        return common | delay | {"ent_coef": f"auto_{keys['entropy_factor_init']}"}
    return common | {
        "action_noise": NormalActionNoise(
            np.zeros(action_size), np.full(action_size, keys["noise_sigma"])
        ),
    }


def score(model: Any, name: str, episodes: int) -> float:
    """The mean return over the episodes that `agents.evaluate` plays."""
    env, total = gymnasium.make(name), 0.0
    moments = model.get_vec_normalize_env()
    for episode in range(episodes):
        observation, ended = env.reset(seed=derive_seed(0, Stream.EVALUATION, episode))[0], False
        state = None
        while not ended:
            seen = moments.normalize_obs(observation) if moments else observation
            action, state = model.predict(seen, state, deterministic=True)
            action = action.item() if action.ndim == 0 else action
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + float(reward), terminated or truncated
    return total / episodes


def main(work: dict[str, Any]) -> None:
    keys, algorithm = work["keys"], work["algorithm"]
    if work.get("threads"):
        torch.set_num_threads(work["threads"])
    package = {"SBX": "sbx", "SB3": "sb3_contrib" if algorithm == "trpo" else "stable_baselines3"}
    title, network = algorithm.upper(), "MlpPolicy"
    if keys.get("memory") or keys.get("action_mask"):
        package["SB3"], title = "sb3_contrib", "RecurrentPPO" if keys["memory"] else "MaskablePPO"
        network = "MlpLstmPolicy" if keys["memory"] else network
    kind = getattr(importlib.import_module(package[work["library"]]), title)
    vectorizer = SubprocVecEnv if work.get("subprocesses") else None
    is_atari = keys["environment"].startswith("ALE/")
    atari = {
        "env_kwargs": keys["env_kwargs"],
        "wrapper_class": gymnasium.wrappers.AtariPreprocessing,
        "wrapper_kwargs": {"grayscale_newaxis": True},
    }
    wrapping = (
        atari if is_atari else {"wrapper_class": MaskFromInfo if keys.get("action_mask") else None}
    )
    name = "ale_py:" * is_atari + keys["environment"]
    env = make_vec_env(name, keys["num_envs"], keys["seed"], vec_env_cls=vectorizer, **wrapping)
    if keys["frame_stack"] > 1:
        env = VecFrameStack(env, keys["frame_stack"])
    if work.get("normalize"):
        env = VecNormalize(
            env,
            norm_obs=isinstance(env.observation_space, gymnasium.spaces.Box),
            norm_reward=keys["normalize_rewards"],
        )
    settings = options(work, math.prod(env.action_space.shape))
    model = kind("CnnPolicy" if is_atari else network, env, seed=keys["seed"], **settings)
    stopwatch = Stopwatch(work["began"])
    laps = Laps(stopwatch, keys.get("warmup_steps", 0))
    model.learn(keys["total_steps"], [laps, Rates(keys)] if needs_rates(work) else laps)
    figures = stopwatch.figures()
    if work.get("episodes"):
        figures["score"] = score(model, keys["environment"], work["episodes"])
    env.close()
    print(json.dumps(figures))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
