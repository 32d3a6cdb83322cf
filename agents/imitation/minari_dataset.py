"""A local Minari dataset as a recording."""

from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.envs.masks import KEY
from agents.errors import UsageError, missing_extra
from agents.imitation.checking import check_steps_fit
from agents.imitation.npz import Recording, array_name, arrays_of
from agents.spaces.actions import FlatActions
from agents.spaces.nested import describe, leaves, mismatch
from agents.spaces.observations import ObservationLayout
from agents.system.memory import check_fits
from agents.system.storage import refusing_damage

PREFIX = "minari:"
# Noise takes few actions further from their bounds than those are apart. Other units take many.
_MOST_FAR_OUT = 0.1


def read_minari(
    dataset_id: str,
    observations: ObservationLayout | None,
    actions: FlatActions | None,
    mask_key: str | None,
) -> Recording:
    """Masks come from the episodes' infos. Without layouts, any spaces will do."""
    try:
        import minari
        from minari.dataset.minari_storage import MinariStorage
        from minari.storage.datasets_root_dir import get_dataset_path
    except ImportError:
        raise missing_extra("minari", PREFIX + dataset_id) from None
    folder = get_dataset_path(dataset_id) / "data"
    if not folder.exists():
        raise UsageError(
            f"There is no Minari dataset in {folder.parent}. See those that you have with "
            f"`minari list local`, or fetch it with `minari download {dataset_id}`."
        )
    what = f"The Minari dataset {dataset_id}"
    with refusing_damage(what, "Make or download it again.", "cannot be read"):
        # Minari would find the spaces by running the code that the dataset names.
        about = MinariStorage.read_raw_metadata(folder)
        if not (about.get("observation_space") and about.get("action_space")):
            raise ValueError("its metadata lacks the observation or the action space")
        dataset = minari.load_dataset(dataset_id)
        if actions and (fault := mismatch("action", describe(dataset.action_space), actions.space)):
            raise UsageError(f"{what} was recorded with {fault}.")
        check_fits(3e6 * dataset.storage.get_size(), what, "Use fewer episodes.")
        if observations and actions:
            check_steps_fit(dataset.total_steps, observations, actions.action_size)
        recording = _joined(dataset, mask_key or KEY)
        return recording and recording | _clipped(recording, dataset.action_space)


def _clipped(recording: Recording, space: Any) -> Recording:
    """Minari keeps what a policy gave, and the environment applied that within its bounds."""
    clipped = {}
    for path, leaf in leaves(space, "action"):
        if isinstance(leaf, spaces.Box):
            given = recording[name := array_name("actions", path)].reshape(-1, *leaf.shape)
            applied = np.clip(given, leaf.low, leaf.high)
            is_far = np.abs(given - applied.astype(float)) > leaf.high.astype(float) - leaf.low
            if is_far.mean() <= _MOST_FAR_OUT:
                clipped[name] = applied
    return clipped


def _joined(dataset: Any, mask_key: str) -> Recording:
    pieces = defaultdict(list)
    for episode in filter(len, dataset.iterate_episodes()):
        seen = arrays_of("observations", dataset.observation_space, episode.observations)
        own = {name: x[:-1] for name, x in seen.items()}
        own |= {f"last_{name}": x[-1:] for name, x in seen.items()}
        own |= arrays_of("actions", dataset.action_space, episode.actions)
        own |= {name: np.array(getattr(episode, name)) for name in ("rewards", "terminations")}
        own["truncations"] = np.arange(len(episode)) == len(episode) - 1
        if mask_key in (episode.infos or {}):
            own["action_masks"] = np.array(episode.infos[mask_key])[: len(episode)]
        for name, array in own.items():
            pieces[name].append(array)
    return {name: np.concatenate(arrays) for name, arrays in pieces.items()}
