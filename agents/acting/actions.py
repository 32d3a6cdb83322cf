"""An action space with a head on each of its spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from agents.acting.heads import STANDARD_HEADS, Gaussian, Head
from agents.errors import UsageError
from agents.models.columns import columns
from agents.spaces.actions import FlatActions
from agents.spaces.masks import FORBIDDEN, MaskColumns
from agents.system.lazy import layers, tf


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
        self.log_std_size = sum(head.size for head in self.heads if head.has_log_std)
        self.is_one_choice = [span.kind for span in self.spans] == ["choice"]
        masked = [head for head in self.heads if head.kind == self.masked_kind]
        self.takes_masks = all(head.scores_per_column == 1 for head in masked)
        self._scores_mask = MaskColumns(
            [head.scores for head in masked], self.score_size, self.masked_kind == "binary"
        )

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

    def with_options(self, count: int) -> "ActionLayout":
        return ActionLayout(super().with_options(count).space, self.scale_actions, self.own_heads)

    def draw_noise(self, rng: np.random.Generator, count: int, scale: Any) -> np.ndarray:
        """Noise that turns `choose` into sampling."""
        noise, columns = np.empty((count, self.width), np.float32), self.continuous_columns
        if boxes := [head for head in self.heads if head.kind == "continuous"]:
            noise[:, columns] = boxes[0].draw(rng, (count, len(columns)), scale)
        for head in self.heads:
            if head.kind != "continuous":
                noise[:, head.columns] = head.draw(rng, (count, head.size), scale)
        return noise

    def masked(self, scores: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """The scores without the options that a flat mask `[B, mask_size]` forbids."""
        return scores if mask is None else self._scores_mask.apply(scores, mask)

    def masked_in_graph(self, scores: Any, mask: Any) -> Any:
        """The same in TensorFlow, where no mask is `()`."""
        if mask is None or isinstance(mask, tuple):
            return scores
        return self._scores_mask.apply(scores, mask, tf.experimental.numpy)

    def masked_as_layers(self, scores: Any, mask: Any) -> Any:
        """The same from built-in Keras layers, for a mask of 0 and 1."""

        def only(own: Any, allowed: Any, forbidden: float) -> Any:
            penalty = layers.Rescaling(forbidden)(layers.Rescaling(-1.0, 1.0)(allowed))
            return layers.Add()([layers.Multiply()([own, allowed]), penalty])

        if self._scores_mask.covers_all:
            return only(scores, mask, float(FORBIDDEN))
        sides, pieces, used = [(mask, float(FORBIDDEN))], [], 0
        if self.masked_kind == "binary":  # from pairs to those that may be off, and may be on
            count = self.mask_size // 2
            both = layers.Permute((2, 1))(layers.Reshape((count, 2))(mask))
            both = layers.Reshape((2 * count,))(both)
            sides = [
                (columns(both, i * count, (i + 1) * count), (2 * i - 1) * float(FORBIDDEN))
                for i in (0, 1)
            ]
        for head in self.heads:
            own = columns(scores, head.scores.start, head.scores.stop)
            if head.kind == self.masked_kind:
                for side, forbidden in sides:
                    own = only(own, columns(side, used, used + head.size), forbidden)
                used += head.size
            pieces.append(own)
        return layers.Concatenate()(pieces) if pieces[1:] else pieces[0]

    def choose(self, scores: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        if len(self.heads) == 1:  # slicing and joining would take as long as a small network
            return self.heads[0].choose(scores, noise)
        return np.concatenate([head.choose(*own) for head, *own in self._split(scores, noise)], 1)

    def choose_in_graph(self, scores: Any, noise: Any = None) -> Any:
        return tf.concat([h.choose_in_graph(*own) for h, *own in self._split(scores, noise)], 1)

    def outputs_as_layers(self, scores: Any) -> Any:
        """What exports give, `[B, width]`: continuous actions before scaling, and logits."""
        if not self.own_heads:  # each gives its scores as they are
            return scores
        outputs = [x.as_layers(columns(scores, x.scores.start, x.scores.stop)) for x in self.heads]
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
