"""What is saved and exported: a policy at one step, without its agent."""

from dataclasses import dataclass

import keras
import numpy as np

from agents.deploy.description import Description
from agents.spaces.normalizer import Normalizer


@dataclass(frozen=True)
class Snapshot:
    """The networks are not copies, so an agent's snapshot holds until it next learns."""

    description: Description
    networks: dict[str, keras.Model]  # by the stem of their file
    normalizer: Normalizer
    log_std: np.ndarray
