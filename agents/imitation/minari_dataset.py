"""A local Minari dataset as a recording."""

from collections import defaultdict
from typing import Any

import numpy as np

from agents.envs.masks import KEY
from agents.errors import UsageError, missing_extra, summary
from agents.imitation.npz import Recording, arrays_of, check_room

PREFIX = "minari:"


def read_minari(dataset_id: str, mask_key: str | None) -> Recording:
    """Masks come from the episodes' infos."""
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
    try:
        # Minari would find the spaces by running the code that the dataset names.
        about = MinariStorage.read_raw_metadata(folder)
        if not (about.get("observation_space") and about.get("action_space")):
            raise ValueError("its metadata lacks the observation or the action space")
        dataset = minari.load_dataset(dataset_id)
        check_room(int(dataset.storage.get_size() * 1e6), PREFIX + dataset_id)
        return _joined(dataset, mask_key or KEY)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"The Minari dataset {dataset_id} cannot be read ({summary(error)}). Make or download "
            "it again."
        ) from None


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
