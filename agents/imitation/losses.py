"""What cloning lowers, for each kind of actor. An agent takes one as its `imitation_loss`."""

import math
from typing import Any

import tensorflow as tf

from agents.imitation.cloning import CLONE_STD
from agents.learner import Examples
from agents.maths.losses import huber, value_of
from agents.models.networks import forward
from agents.replay.store import Sample

# Where the source always takes one option, each other keeps about exp(−1 / this) of its chance.
CLONE_ENTROPY = 0.3
CLONE_MARGIN = 0.1  # of the values' size


def likelihood_loss(agent: Any, examples: Examples) -> tf.Tensor:
    """−log π, with the log-std left as it is, and a bonus that keeps other choices possible."""
    if agent.recurrent:
        (*parts, memory), length = examples.observation, agent.config.piece_length
        features = agent.recurrent.unroll(parts, memory, examples.goes_on, length)[0]
        scores = agent.head_scores(features, parts)
    else:
        scores = forward(agent.actor, examples.observation)
    policy = agent.distribution(scores, mask=examples.mask)
    return -policy.log_prob(examples.label) - CLONE_ENTROPY * policy.entropy()


def squashed_loss(agent: Any, examples: Examples) -> tf.Tensor:
    """The spread is set and not learned, since a controller's would be zero."""
    scores, actions = forward(agent.actor, examples.observation), agent.actions
    log_std = tf.concat([scores[:, x.scores][:, x.size :] for x in actions.heads], axis=1)
    errors = (actions.choose_in_graph(scores) - examples.label, log_std - math.log(CLONE_STD))
    return tf.reduce_sum(tf.square(errors[0]) + 0.1 * tf.square(errors[1]), axis=1)


def margin_loss(agent: Any, examples: Examples) -> tf.Tensor:
    """Q fits the returns, and puts the shown action ahead of the others (arXiv 1704.03732)."""
    values = forward(agent.critic, examples.observation)
    error = value_of(tf.cast(examples.action[:, 0], tf.int32), values) - examples.value
    label, size = tf.cast(examples.label[:, 0], tf.int32), tf.reduce_mean(tf.abs(examples.value))
    shortfall = _shortfall(agent, values, label, examples.mask, tf.where(size > 0, size, 1.0))
    # Returns are noisy, and the policy comes first.
    return 0.1 * examples.has_value * tf.square(error) + tf.square(shortfall)


def margin_to_clone(agent: Any, sample: Sample) -> tf.Tensor:
    """That margin for the clone's action in the next states, since replay has their masks."""
    seen, mask = sample.next_observation, sample.next_mask
    cloned, values = forward(agent.clone, seen), forward(agent.critic, seen)
    label = tf.argmax(agent.actions.masked_in_graph(cloned, mask), 1, tf.int32)
    size = tf.reduce_mean(tf.abs(value_of(label, cloned)))
    shortfall = tf.maximum(_shortfall(agent, values, label, mask, size), 0.0)
    shortfall = tf.where(sample.terminated, 0.0, shortfall)
    return tf.reduce_mean(huber(shortfall, agent.config.huber_delta))


def _shortfall(agent: Any, values: Any, label: Any, mask: Any, size: Any) -> tf.Tensor:
    """`[B]`: how far the labelled action is from leading every allowed other by the margin."""
    rivals = values + CLONE_MARGIN * size * (1 - tf.one_hot(label, values.shape[1]))
    best = tf.reduce_max(agent.actions.masked_in_graph(rivals, mask), axis=1)
    return best - value_of(label, values)
