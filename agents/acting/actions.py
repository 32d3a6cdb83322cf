"""An action space with a head on each of its spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from agents.acting.heads import FORBIDDEN, STANDARD_HEADS, Gaussian, Head
from agents.errors import UsageError
from agents.spaces.actions import FlatActions


class ActionLayout(FlatActions):
    """Scores `[B, score_size]` and noise `[B, width]` ↦ actions `[B, action_size]`.

    Each of `own_heads` takes the place of the standard head of its kind.
    """

    def __init__(
        self, space: Space[Any], scale_actions: bool = True, own_heads: Sequence[type[Head]] = ()
    ) -> None:
        super().__init__(space, scale_actions)
        kinds = {head.kind: head for head in (*STANDARD_HEADS, *own_heads)}
        self.heads: list[Head] = []
        self.score_size = 0
        for span in self.spans:
            self.heads.append(kinds[span.kind](span, self.score_size))
            self.score_size = self.heads[-1].scores.stop
        self.own_heads = tuple(own_heads)
        self.standard = ActionLayout(space, scale_actions) if own_heads else self
        self.log_std_size = sum(head.size for head in self.heads if head.has_log_std)
        self.mask_size = len(self.choice_columns)
        self.is_one_choice = [span.kind for span in self.spans] == ["choice"]
        choosers = [head.scores for head in self.heads if head.kind == "choice"]
        self.choice_scores = np.array([i for x in choosers for i in range(x.start, x.stop)], int)

    def require_bounded_box(self, agent: str, head: type[Head] = Gaussian) -> None:
        """Refuse a space that an actor which ends in tanh cannot cover."""
        if not (self.is_continuous and self.is_bounded):
            fault = "unbounded" if self.is_continuous else "discrete"
            raise UsageError(
                f"{agent} needs continuous actions with finite bounds, but {self.space} is "
                f"{fault}. {self._fitting_agents()} fit it."
            )
        self._require_head(agent, head)

    def require_one_choice(self, agent: str, head: type[Head]) -> None:
        """Refuse a space whose actions cannot be listed, each with its value."""
        if not self.is_one_choice:
            fault = "is continuous" if self.is_continuous else "is not one choice"
            raise UsageError(
                f"{agent} needs Discrete actions, but {self.space} {fault}. "
                f"{self._fitting_agents()} fit it."
            )
        self._require_head(agent, head)

    def _require_head(self, agent: str, head: type[Head]) -> None:
        if any(own is not head for own in self.own_heads):
            raise UsageError(
                f"{agent} acts with the head {head.__name__}, and takes no other head."
            )

    def _fitting_agents(self) -> str:
        if self.is_continuous and self.is_bounded:
            return "SAC, TD3, DDPG, PPO and TRPO"
        return f"PPO, TRPO{', DQN' * self.is_one_choice} and PPO-Lagrangian"

    def draw_noise(self, rng: np.random.Generator, count: int, std: Any) -> np.ndarray:
        """Noise that turns `choose` into sampling."""
        noise, columns = np.empty((count, self.width), np.float32), self.continuous_columns
        if boxes := [head for head in self.heads if head.kind == "continuous"]:
            noise[:, columns] = boxes[0].draw(rng, (count, len(columns)), std)
        for head in self.heads:
            if head.kind != "continuous":
                noise[:, head.columns] = head.draw(rng, (count, head.size), std)
        return noise

    def draw_uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Scores from which the `standard` heads choose uniformly, in [−1, 1] if continuous."""
        return rng.uniform(-1, 1, (count, self.width)).astype(np.float32)

    def masked(self, scores: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """The scores without the options that a flat mask `[B, mask_size]` forbids."""
        if mask is not None and self.mask_size < self.score_size:
            mask, narrow = np.ones(scores.shape, bool), mask
            mask[:, self.choice_scores] = narrow
        return scores if mask is None else np.where(mask, scores, FORBIDDEN)

    def masked_in_graph(self, scores: Any, mask: Any) -> Any:
        """The same in TensorFlow, where no mask is `()`."""
        import tensorflow as tf

        if isinstance(mask, tuple):
            return scores
        if self.mask_size < self.score_size:
            source = np.full(self.score_size, self.mask_size)
            source[self.choice_scores] = np.arange(self.mask_size)
            mask = tf.gather(tf.pad(mask, [[0, 0], [0, 1]], constant_values=True), source, axis=1)
        return tf.where(mask, scores, FORBIDDEN)

    def masked_as_layers(self, scores: Any, mask: Any) -> Any:
        """The same from built-in Keras layers, for a mask of 0 and 1."""
        from keras import layers

        if self.mask_size < self.score_size:
            selection = np.eye(self.score_size, dtype=np.float32)[self.choice_scores]
            mask = (widen := layers.Dense(self.score_size, trainable=False))(mask)
            widen.set_weights([selection, 1 - selection.sum(axis=0)])
        penalty = layers.Rescaling(float(FORBIDDEN))(layers.Rescaling(-1.0, 1.0)(mask))
        return layers.Add()([layers.Multiply()([scores, mask]), penalty])

    def choose(self, scores: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        if len(self.heads) == 1:  # slicing and joining would take as long as a small network
            return self.heads[0].choose(scores, noise)
        return np.concatenate([head.choose(*own) for head, *own in self._split(scores, noise)], 1)

    def choose_in_graph(self, scores: Any, noise: Any = None) -> Any:
        import tensorflow as tf

        return tf.concat([h.choose_in_graph(*own) for h, *own in self._split(scores, noise)], 1)

    def outputs_as_layers(self, scores: Any) -> Any:
        """What exports give, `[B, width]`: continuous actions before scaling, and logits."""
        from keras import layers

        if self.standard is self:  # each gives its scores as they are
            return scores
        outputs = []
        for head in self.heads:
            selection = np.eye(self.score_size, dtype=np.float32)[:, head.scores]
            select = layers.Dense(selection.shape[1], use_bias=False, trainable=False)
            outputs.append(head.as_layers(select(scores)))  # no built-in layer slices
            select.set_weights([selection])
        return layers.Concatenate()(outputs) if len(outputs) > 1 else outputs[0]

    def output_bounds(self) -> np.ndarray:
        """The scale, shift, low and high of each output, `[4, width]`. Logits stay as they are."""
        bounds = np.tile([[1.0], [0.0], [-1e30], [1e30]], self.width)
        own = np.array([self.scale, self.shift, self.low, self.high])
        bounds[:, self.continuous_columns] = own[:, self.continuous_actions]
        return bounds

    def _split(self, scores: Any, noise: Any) -> list[tuple[Any, Any, Any]]:
        return [
            (head, scores[:, head.scores], None if noise is None else noise[:, head.columns])
            for head in self.heads
        ]
