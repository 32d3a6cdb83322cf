"""The quickest way to run an actor outside a graph."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from agents.compiler.program import Program
from agents.models.builders import Shape
from agents.models.h5_writer import WeightReader, stored_variables
from agents.models.networks import forward
from agents.models.numpy_network import NumpyNetwork, Recipe
from agents.models.recipes import NoRecipe, recipe_of


class HostActor:
    """An actor in NumPy where its layers allow, and else as a compiled TensorFlow function."""

    def __init__(
        self, actor: keras.Model, shapes: Sequence[Shape], device: str, jit_compile: bool = True
    ) -> None:
        self.model, self._read_weights = actor, WeightReader(stored_variables(actor))
        self._compiled = Program(lambda inputs: forward(actor, inputs), device, jit_compile)
        self.device = device
        self.recipe: Recipe | None = None
        try:
            self.recipe = recipe_of(actor, shapes)
            self.description = "in NumPy"
        except NoRecipe as reason:
            self.description = f"through TensorFlow, which is slower: {reason}"

    def network(self) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
        """Parts ↦ scores with the present weights. Ask again after they change."""
        if self.recipe is None:
            return self._compiled
        return NumpyNetwork(self.recipe, self._read_weights())
