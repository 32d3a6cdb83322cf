"""Running statistics of streams of transitions, in float64."""

import numpy as np

from agents.system.storage import State


class RunningStatistics:
    """The count, mean, variance and range of everything seen so far."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count = 0
        self.mean, self.var = np.zeros(shape), np.ones(shape)
        self.low, self.high = np.full(shape, np.inf), np.full(shape, -np.inf)

    def update(self, batch: np.ndarray) -> None:
        """Merge in a batch `[B, *shape]`."""
        batch = np.asarray(batch, np.float64)
        share = len(batch) / (self.count + len(batch))
        gap = batch.mean(axis=0) - self.mean
        self.var = (1 - share) * (self.var + share * gap * gap) + share * batch.var(axis=0)
        self.mean = self.mean + share * gap
        self.low = np.minimum(self.low, batch.min(axis=0))
        self.high = np.maximum(self.high, batch.max(axis=0))
        self.count += len(batch)

    def std(self, epsilon: float) -> np.ndarray:
        """sqrt(var + epsilon), with epsilon shrunk where it would drown a tiny feature."""
        span = self.high - self.low
        return np.sqrt(self.var + epsilon * np.where(span > 0, np.clip(span, 1e-30, 1) ** 2, 1))

    def state(self) -> State:
        return dict(vars(self))

    def restore(self, state: State) -> None:
        self.count = int(state["count"])
        self.mean, self.var, self.low, self.high = (
            np.asarray(state[name], np.float64).reshape(self.mean.shape)
            for name in ("mean", "var", "low", "high")
        )


def episode_sums(
    values: np.ndarray, ended: np.ndarray, carried: np.ndarray, discount: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """sum_t = value_t + discount * sum_{t-1}, starting again after each episode's end.

    `values` is `[T, N, ...]`, `ended` `[T, N]` and `carried` `[N, ...]`. Returns the sums, and
    what to carry into the next call.
    """
    goes_on = ~ended.reshape(ended.shape + (1,) * (values.ndim - 2))
    sums = values.astype(np.float64)
    sums[0] += discount * carried
    weights = discount * np.roll(goes_on, 1, axis=0)
    # Doubling the reach takes log T array operations, where a loop takes T.
    reach = 1
    while reach < len(sums):
        sums[reach:] += weights[reach:] * sums[:-reach]
        weights[reach:] = weights[reach:] * weights[:-reach]
        reach *= 2
    return sums, sums[-1] * goes_on[-1]
