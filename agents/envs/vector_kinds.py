"""What has to be known of Gymnasium's, EnvPool's and ALE's vector environments."""

import copy
import signal
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from agents.envs.wrapping import layers
from agents.errors import UsageError

_OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


def reset_mode(env: Any) -> AutoresetMode:
    """How we meet an episode's end. DISABLED means that we reset that copy ourselves."""
    # The attribute comes first, since Gymnasium shares `metadata` between instances.
    stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)
    # These two can reset one copy, which spares the false step. A wrapper would wait for it.
    is_spared = mode is AutoresetMode.NEXT_STEP and type(env) in _OF_COPIES
    is_spared &= getattr(env, "shared_memory", True)  # or its worker resets once more
    return AutoresetMode.DISABLED if is_spared else mode


def all_copies_have(env: Any, name: str) -> bool:
    """Ask this first, because an error in an AsyncVectorEnv's worker ends that process."""
    inner = env.unwrapped
    return isinstance(inner, _OF_COPIES) and all(inner.call("has_wrapper_attr", name))


def seeded_reset(env: Any, seeds: Sequence[int]) -> tuple[Any, Any]:
    """The environment, and what its reset gave. Only Gymnasium's own take a seed for each copy."""
    inner = env.unwrapped
    if not _is_from("envpool", inner):
        return env, env.reset(seed=list(seeds) if isinstance(inner, _OF_COPIES) else seeds[0])
    # A pool takes its seed when it is made, so a new one takes its place.
    config = inner.spec.config._replace(seed=seeds[0] >> 1)  # each copy adds its index
    pool = type(inner)(type(inner.spec)(config))
    vars(pool).update({name: x for name, x in vars(inner).items() if name.startswith("_render")})
    for wrapper in list(layers(env))[-2:-1]:
        wrapper.env = pool
    env = pool if env is inner else env
    return env, env.reset()


def prepare(env: Any, arguments: Mapping[str, Any]) -> None:
    """Mend what would give wrong results, or refuse it. It was made with these `arguments`."""
    inner = env.unwrapped
    if getattr(inner, "is_async", False) or (
        _is_from("ale_py", inner) and inner.batch_size != inner.num_envs
    ):
        raise UsageError("This vector environment steps only some copies. Leave out batch_size.")
    stated = {**getattr(inner.spec, "kwargs", {}), **arguments}
    if _is_from("ale_py", inner) and stated.get("reward_clipping", True):
        raise UsageError(
            "ALE's vector environment clips rewards, so scores would be false. Give "
            "reward_clipping=False, in env_kwargs or to gymnasium.make_vec. To learn from their "
            "signs, set reward_transform."
        )
    if isinstance(inner, _OF_COPIES):
        inner._add_info = partial(_add_info, inner)  # type: ignore[method-assign]
    if isinstance(inner, AsyncVectorEnv):
        if reset_mode(env) is AutoresetMode.SAME_STEP:
            _check_resets_anew(inner)
        # Ctrl-C reaches its workers too, and they must last until the checkpoint is written.
        inner.set_attr("ignore_interrupts", _ignore_interrupts)
        inner.call("ignore_interrupts")


def _is_from(package: str, env: Any) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(env).__mro__)


def _add_info(env: Any, infos: dict[str, Any], info: dict[str, Any], index: int) -> Any:
    """Gymnasium's casts all copies' values to the first one's type, and lets a reset write over
    the last observation."""
    for name, value in info.items():
        held = infos.get(name)
        is_number = isinstance(value, int | float | np.ndarray | np.generic)
        if is_number and isinstance(held, np.ndarray) and held.dtype != object:
            infos[name] = held.astype(np.result_type(held, np.asarray(value)), copy=False)
    if "final_obs" in info:
        info = info | {"final_obs": copy.deepcopy(info["final_obs"])}
    return type(env)._add_info(env, infos, info, index)


def _check_resets_anew(env: AsyncVectorEnv) -> None:
    with env.env_fns[0]() as one:
        first, second = (_arrays(one.reset(seed=0)[0]) for _ in range(2))
        if any(map(np.shares_memory, first, second)):
            raise UsageError(
                "These environments reuse their observation's array, so under SAME_STEP a reset "
                "writes over an episode's last one. Return a copy, or leave out autoreset_mode."
            )


def _arrays(value: Any) -> list[np.ndarray]:
    if isinstance(value, Mapping | tuple):
        inside = value.values() if isinstance(value, Mapping) else value
        return [array for each in inside for array in _arrays(each)]
    return [value] if isinstance(value, np.ndarray) else []


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
