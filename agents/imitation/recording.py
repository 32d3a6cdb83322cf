"""Steps in the environment's own terms, as an .npz file of demonstrations holds them.

A *recording* is a dict of arrays with one row a step. docs/demonstrations.md has the layout.
"""

import itertools
import math
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

from agents.acting.controller import BadAction, Controller
from agents.envs.checked import checked_reset, failure, finite_number
from agents.envs.masks import masking_of
from agents.errors import UsageError
from agents.spaces.nested import leaves, value_at
from agents.system.storage import FORMAT_VERSION, check_version, replacing

Recording = dict[str, np.ndarray]
LABELS = "labels"  # what the controller would have done, where another chose the actions


def array_name(stem: str, path: Iterable[Any]) -> str:
    """'observations', or 'observations/arm/0' for a part of a Dict or Tuple."""
    return "/".join(map(str, (stem, *path)))


def arrays_of(stem: str, space: Any, value: Any) -> Recording:
    """Copies of a value's parts, since environments write over their observations."""
    return {array_name(stem, x): np.array(value_at(value, x)) for x, _ in leaves(space, stem)}


def record_episodes(
    controller: Controller,
    env: gymnasium.Env[Any, Any],
    seeds: Iterable[int],
    max_steps: float,
    total_steps: float = math.inf,
    driver: Callable[[Any, Any, Any, bool], Any] | None = None,
) -> Recording:
    """An episode for each seed, until `total_steps`.

    `driver(observation, mask, label, is_first)` acts in the controller's place.
    """
    masking, rows = masking_of(env), defaultdict[str, list[Any]](list)

    def keep(stem: str, space: Any, value: Any) -> None:
        for name, array in arrays_of(stem, space, value).items():
            rows[name].append(array)

    for episode, seed in enumerate(seeds):
        if len(rows["rewards"]) >= total_steps:
            break
        step = 0
        try:
            observation = checked_reset(env, seed)
            controller.reset()
            for step in itertools.count(1):
                keep("observations", env.observation_space, observation)
                if (mask := masking and masking.present_mask()) is not None:
                    rows["action_masks"].append(mask)
                action = controller(observation, mask)
                if driver:
                    keep(LABELS, env.action_space, action)
                    action = driver(observation, mask, action, step == 1)
                keep("actions", env.action_space, action)
                observation, reward, terminated, truncated, _ = env.step(action)
                rows["rewards"].append(finite_number("reward", reward))
                truncated = truncated or step >= max_steps or len(rows["rewards"]) >= total_steps
                rows["terminations"].append(bool(terminated))
                rows["truncations"].append(bool(truncated))
                if terminated or truncated:
                    break
            keep("last_observations", env.observation_space, observation)
        except BadAction as error:
            raise UsageError(f"At step {step} of episode {episode}: {error}") from error.__cause__
        except Exception as error:
            place = f"The environment failed at step {step} of the controller's episode {episode}"
            raise failure(place, error) from error
    return {name: np.array(values) for name, values in rows.items()}


def write_recording(path: Path, recording: Recording) -> None:
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **recording)


def read_recording(path: Path) -> Recording:
    recording, name = {}, None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            members: Any = arrays.zip
            check_room(sum(x.file_size for x in members.infolist()), str(path))
            for name in arrays.files:
                recording[name] = np.asarray(arrays[name])
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        if name and "allow_pickle" in str(error):
            raise UsageError(
                f"{path}: {name} holds pickled Python objects, which could run code, and is not "
                "loaded. Save plain arrays of numbers, with all episodes end to end."
            ) from None
        raise UsageError(
            f"{path} cannot be read ({error}). Write it with numpy.savez, or with "
            "python -m agents.record."
        ) from None
    version = recording.pop("format_version", np.array(0))
    check_version(version.item() if version.size == 1 and version.dtype.kind in "iu" else 0, path)
    return recording


def check_room(size: int, name: str) -> None:
    """Demonstrations are held as they came, as the networks read them, and in replay."""
    if 3 * size > (free := psutil.virtual_memory().available):
        raise UsageError(
            f"{name} would take {3 * size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Use fewer episodes."
        )
