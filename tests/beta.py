"""A head and an agent as a user would write them, outside the package. Workers import this."""

import numpy as np
from scipy import special

from agents.acting.heads import Head


class Beta(Head):
    """Beta(α, β) stretched over [−1, 1]. The scores are all log α, and then all log β."""

    kind, scores_per_column = "continuous", 2

    def draw(self, rng, shape, std):
        return rng.uniform(0.001, 0.999, shape)

    def choose(self, scores, noise):
        alpha, beta = np.split(3 * np.exp(scores), 2, axis=1)
        unit = alpha / (alpha + beta) if noise is None else special.betaincinv(alpha, beta, noise)
        return np.float32(2 * np.clip(unit, 1e-6, 1 - 1e-6) - 1)

    def choose_in_graph(self, scores, noise):
        import tensorflow as tf

        unit = self._unit(scores)
        unit = unit.mean() if noise is None else unit.quantile(noise)
        return 2 * tf.clip_by_value(unit, 1e-6, 1 - 1e-6) - 1

    def as_layers(self, scores):
        from keras import layers

        mean = layers.Dense(self.size, "tanh", use_bias=False, trainable=False)
        output = mean(scores)  # 2α / (α + β) − 1 = tanh((log α − log β) / 2)
        mean.set_weights([np.vstack([np.eye(self.size), -np.eye(self.size)]) / 2])
        return output

    def distribution(self, scores, log_std):
        import tensorflow_probability as tfp

        stretch = tfp.bijectors.Chain([tfp.bijectors.Shift(-1.0), tfp.bijectors.Scale(2.0)])
        return stretch(self._unit(scores))

    def _unit(self, scores):
        import tensorflow as tf
        import tensorflow_probability as tfp

        return tfp.distributions.Beta(*tf.split(3 * tf.exp(scores), 2, axis=1))
