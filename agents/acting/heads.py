"""Action heads: how an actor's outputs, its *scores*, and some noise become an action.

A head's forms stand side by side here, and nothing else knows one head from another. Arrays are
`[B, columns]`. A noise of None asks for the deterministic action.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from agents.models.columns import columns
from agents.spaces.actions import Kind, Span
from agents.spaces.masks import FORBIDDEN
from agents.system.lazy import LazyModule, layers, tf

tfp, closed_forms = LazyModule("tensorflow_probability"), LazyModule("agents.acting.closed_forms")
# By class name. A saved model names its heads, and never imports one.
KNOWN_HEADS: dict[str, type["Head"]] = {}


class Head(ABC):
    """Acts on one span of the action space. Continuous actions are meant to lie in [−1, 1]."""

    kind: ClassVar[Kind]
    scores_per_column: ClassVar[int] = 1
    has_log_std: ClassVar[bool] = False  # the agent learns a spread that ignores the state

    def __init_subclass__(cls) -> None:
        KNOWN_HEADS[cls.__name__] = cls
        if "distribution" in vars(cls) and "closed_form" not in vars(cls):
            cls.closed_form = Head.closed_form  # type: ignore[method-assign]

    def __init__(self, span: Span, first_score: int) -> None:
        self.columns, self.actions = span.columns, span.actions
        self.size = span.columns.stop - span.columns.start
        self.scores = slice(first_score, first_score + self.size * self.scores_per_column)

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        """Noise that makes `choose` sample from `distribution`."""

    @abstractmethod
    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """The action, in NumPy."""

    @abstractmethod
    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        """The same in TensorFlow, as float32."""

    @abstractmethod
    def as_layers(self, scores: Any) -> Any:
        """The deterministic action from built-in Keras layers, or the logits of a discrete one."""

    @abstractmethod
    def distribution(self, scores: Any, log_std: Any) -> Any:
        """A TensorFlow Probability distribution, with one batch column for each of the action's."""

    def closed_form(self, scores: Any, log_std: Any) -> Any:
        """What updates use: anything with its `log_prob`, `entropy` and `kl_divergence`."""
        return self.distribution(scores, log_std)


class Gaussian(Head):
    """The scores are the mean. With noise of a set scale, it is a deterministic actor's head."""

    kind, has_log_std = "continuous", True

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * scale

    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        return _plus(scores, noise)

    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        return _plus(scores, noise)

    def as_layers(self, scores: Any) -> Any:
        return scores

    def distribution(self, scores: Any, log_std: Any) -> Any:
        return tfp.distributions.Normal(scores, tf.exp(log_std))

    def closed_form(self, scores: Any, log_std: Any) -> Any:
        return closed_forms.Normal(scores, log_std)


class Categorical(Head):
    """The scores are logits. The largest after Gumbel noise is a sample from their softmax."""

    kind = "choice"

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        return rng.gumbel(size=shape)

    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        return _plus(scores, noise).argmax(axis=1, keepdims=True).astype(np.float32)

    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        return tf.cast(tf.argmax(_plus(scores, noise), 1, tf.int32), tf.float32)[:, None]

    def as_layers(self, scores: Any) -> Any:
        return scores

    def distribution(self, scores: Any, log_std: Any) -> Any:
        return tfp.distributions.Categorical(logits=scores[:, None, :])

    def closed_form(self, scores: Any, log_std: Any) -> Any:
        return closed_forms.Categorical(scores[:, None, :])


class Bernoulli(Head):
    """The scores are logits. One that is positive after logistic noise turns its switch on."""

    kind = "binary"

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        return rng.logistic(size=shape)

    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        return (_plus(scores, noise) > 0).astype(np.float32)

    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        return tf.cast(_plus(scores, noise) > 0, tf.float32)

    def as_layers(self, scores: Any) -> Any:
        return scores

    def distribution(self, scores: Any, log_std: Any) -> Any:
        return tfp.distributions.Bernoulli(logits=scores)

    def closed_form(self, scores: Any, log_std: Any) -> Any:
        return closed_forms.bernoulli(scores)


class SquashedGaussian(Head):
    """The scores are means, and then log-stds. The action is tanh of the Gaussian's sample."""

    kind, scores_per_column = "continuous", 2
    LOG_STD_BOUNDS = (-20.0, 2.0)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * scale

    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        mean, (low, high) = scores[:, : self.size], self.LOG_STD_BOUNDS
        if noise is None:
            return np.tanh(mean)
        log_std = np.minimum(np.maximum(scores[:, self.size :], low), high)
        return np.tanh(mean + np.exp(log_std) * noise)

    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        if noise is None:
            return tf.tanh(scores[:, : self.size])
        return self.reparameterized(scores, noise)[0]

    def as_layers(self, scores: Any) -> Any:
        return layers.Activation("tanh")(columns(scores, 0, self.size))

    def distribution(self, scores: Any, log_std: Any) -> Any:
        mean, log_std = self._moments(scores)
        return tfp.bijectors.Tanh()(tfp.distributions.Normal(mean, tf.exp(log_std)))

    def reparameterized(self, scores: Any, noise: Any) -> tuple[Any, Any]:
        """The action for standard normal noise, and its log-density `[B]`."""
        mean, log_std = self._moments(scores)
        u = mean + tf.exp(log_std) * noise
        # log(1 − tanh² u), in a form that stays finite where tanh has saturated
        log_slope = 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))
        log_density = -0.5 * (noise * noise + math.log(2 * math.pi)) - log_std - log_slope
        return tf.tanh(u), tf.reduce_sum(log_density, axis=1)

    def _moments(self, scores: Any) -> tuple[Any, Any]:
        mean, log_std = tf.split(scores, 2, axis=1)
        return mean, tf.clip_by_value(log_std, *self.LOG_STD_BOUNDS)


class Greedy(Categorical):
    """The scores are action values. With the chance ε, its `scale`, any allowed action is taken."""

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], scale: Any) -> np.ndarray:
        """A random ranking of the options, or zeros for the greedy one."""
        return (rng.random((shape[0], 1)) < scale) * rng.random(shape)

    def choose(self, scores: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is not None and np.count_nonzero(noise):
            scores = self._ranks(scores, noise, np)
        return scores.argmax(axis=1, keepdims=True).astype(np.float32)

    def choose_in_graph(self, scores: Any, noise: Any) -> Any:
        return super().choose_in_graph(self._ranks(scores, noise, tf.experimental.numpy), None)

    def _ranks(self, scores: Any, noise: Any, xp: Any) -> Any:
        if noise is None:
            return scores
        is_random = xp.max(noise, axis=1, keepdims=True) > 0
        return xp.where(is_random & (scores > FORBIDDEN), noise, scores)

    def distribution(self, scores: Any, log_std: Any) -> Any:
        rate, allowed = tf.exp(log_std[0]), tf.cast(scores > FORBIDDEN, tf.float32)
        best = tf.one_hot(tf.argmax(scores, axis=1), self.size)
        probs = (1 - rate) * best + rate * allowed / tf.reduce_sum(allowed, 1, keepdims=True)
        return tfp.distributions.Categorical(probs=probs[:, None, :])


STANDARD_HEADS: tuple[type[Head], ...] = (Gaussian, Categorical, Bernoulli)


def _plus(scores: Any, noise: Any) -> Any:
    return scores if noise is None else scores + noise
