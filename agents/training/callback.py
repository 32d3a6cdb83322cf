"""The base of our own callbacks."""

from typing import TYPE_CHECKING, Self

import keras

if TYPE_CHECKING:
    from agents.agent import Agent


class AgentCallback(keras.callbacks.Callback):
    """A Keras callback that is also a context manager, since `on_train_end` misses failures."""

    agent: "Agent"

    def set_model(self, model: "Agent") -> None:
        super().set_model(model)
        self.agent = model

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
