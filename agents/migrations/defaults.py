"""The defaults that changed in format 5. Older runs go on with the values that they had."""

from collections.abc import Mapping
from typing import Any

from agents.config.schedules import LinearSchedule
from agents.config.stored import record_keys

_ALL: dict[str, Any] = {"gamma": 0.99, "gamma_env_normalization": 0.99, "center_rewards": False}
_ALL |= {"learning_rate": None}
_STOCHASTIC = _ALL | {"exploration_repeat": 1}
_ON_POLICY = _STOCHASTIC | {"num_envs": 1, "batchsize": 64, "adam_critic_alpha": 3e-4}
_ON_POLICY |= {"log_std_init": 0.0, "gae_lambda": 0.95}
_REPLAY = _STOCHASTIC | {"hidden_sizes": (256, 256), "batchsize": 256, "warmup_steps": 1000}
_REPLAY |= {"n_step": 1, "tau": 0.005, "adam_critic_alpha": 1e-3, "transitions_per_step": 1}
_DDPG = _REPLAY | {"adam_actor_alpha": 1e-4, "critic_layer_norm": False, "noise": "ou"}
_DDPG |= {"noise_sigma": LinearSchedule(0.2, 0.1, 100_000)}
_EARLIER = {
    "ppo": _ON_POLICY
    | {"rollout": 1024, "epochs": 3, "vest_clip": 0.2, "entropy_factor": 1e-3}
    | {"adam_actor_alpha": 3e-4},
    "trpo": _ON_POLICY
    | {"rollout": 2048, "critic_epochs": 3, "cg_damping": 0.01, "max_kl": 0.01}
    | {"cg_iters": 10},
    "ddpg": _DDPG,
    "td3": _DDPG,
    "sac": _REPLAY
    | {"adam_actor_alpha": 1e-3, "entropy_factor_init": 1.0, "policy_delay": 1}
    | {"critic_layer_norm": False, "critic_batch_norm": False, "target_entropy": "auto"},
    "dqn": _REPLAY
    | {"hidden_sizes": (128, 128), "batchsize": 128, "tau": 1.0, "target_update_interval": 250}
    | {"exploration_rate": LinearSchedule(1.0, 0.05, 10_000)},
    "lbpo": _ALL | {"noise_sigma": 0.3},
    "cpo": _STOCHASTIC,
    "ppo_lagrangian": _STOCHASTIC | {"multiplier_pid": None, "absorb_statistics": False},
}


def earlier_defaults(algorithm: Any) -> Mapping[str, Any]:
    """As they are recorded. An algorithm of the user's own has only the keys of all agents."""
    return record_keys(_EARLIER.get(str(algorithm), _ALL))
