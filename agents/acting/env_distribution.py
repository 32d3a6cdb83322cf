"""A policy's distribution of actions, in the environment's units and in the shape of its space."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution
from agents.spaces.nested import choices, leaves, nest

tfd, tfb = tfp.distributions, tfp.bijectors


def in_env_units(actions: ActionLayout, of: ActionDistribution, batch: tuple[int, ...]) -> Any:
    """One TensorFlow Probability distribution for each simple space, or a list for a MultiDiscrete.

    `batch` is `(B,)`, or `()` for a batch of one that stands for a single observation.
    """
    heads, found = iter(zip(actions.heads, of.parts, strict=True)), []
    for _, leaf in leaves(actions.space, "action"):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            each = [_choice(next(heads)[1], int(start), batch) for start in choices(leaf)[0]]
            found.append(each[0] if isinstance(leaf, spaces.Discrete) else each)
            continue
        (head, part), shape = next(heads), (*batch, *leaf.shape)
        scale, shift = (np.float32(x[head.actions]) for x in (actions.scale, actions.shift))
        if type(part) is tfd.Normal:
            moments = (part.mean() * scale + shift, part.stddev() * scale)
            found.append(tfd.Normal(*(tf.reshape(x, shape) for x in moments)))
        elif type(part) is tfd.Bernoulli:
            found.append(tfd.Bernoulli(logits=tf.reshape(part.logits_parameter(), shape)))
        else:
            moved = tfb.Shift(shift)(tfb.Scale(scale)(part)) if head.kind == "continuous" else part
            found.append(tfd.BatchReshape(moved, shape))
    return nest(actions.space, iter(found))


def _choice(part: Any, start: int, batch: tuple[int, ...]) -> Any:
    probs = tf.reshape(part.probs_parameter(), (*batch, -1))
    if start:
        return tfd.FiniteDiscrete(tf.range(start, start + probs.shape[-1]), probs=probs)
    return tfd.Categorical(probs=probs)
