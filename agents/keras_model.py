"""What an agent makes of the methods that it inherits from `keras.Model`."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.deploy.bundle import embed
from agents.deploy.destination import checked_destination, format_of
from agents.deploy.exporter import export
from agents.deploy.folder import PathLike
from agents.deploy.writer import ModelWriter, Snapshot
from agents.errors import UsageError
from agents.learner import Learner
from agents.migrations.models import without_epsilon
from agents.system.storage import move
from agents.training.first_weights import load_model

log = logging.getLogger("agents")

_SUFFIXES = (".keras", ".h5", ".hdf5")
_LEARN = "It makes its own data and optimisers: set them in its config, and call learn()."
_EVALUATE = "Call agents.evaluate_policy(agent) to play episodes."
_COPY = "Keep it with save(file) or save_model(folder), and bring it back with load."


def _refused(name: str, instead: str) -> Callable[..., NoReturn]:
    def method(self: Any, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NoSuchUse(f"Keras' {name} does not apply to an agent. {instead}")

    method.__name__, method.__doc__ = name, f"Does not apply to an agent. {instead}"
    return method


class NoSuchUse(UsageError, NotImplementedError):
    """Keras' callbacks pass over a NotImplementedError."""


class AgentAsModel(Learner):
    """As a Keras model, an agent is its policy.h5, and its weights include the statistics."""

    _writer: ModelWriter | None = None

    fit, train_on_batch = _refused("fit", _LEARN), _refused("train_on_batch", _LEARN)
    train_step, compute_loss = _refused("train_step", _LEARN), _refused("compute_loss", _LEARN)
    evaluate, test_on_batch = _refused("evaluate", _EVALUATE), _refused("test_on_batch", _EVALUATE)
    test_step = _refused("test_step", _EVALUATE)
    get_config, __reduce__ = _refused("get_config", _COPY), _refused("copying", _COPY)
    from_config: Any = classmethod(_refused("from_config", _COPY))
    get_state_tree = _refused("get_state_tree", "get_weights() has the statistics too.")
    set_state_tree = _refused("set_state_tree", "set_weights() takes the statistics too.")
    quantize = _refused("quantize", "Quantize the model that keras loads from save(file).")

    def compile(self, *arguments: Any, **options: Any) -> None:
        log.warning(f"compile changes nothing in how an agent learns. {_LEARN}")
        super().compile(*arguments, **options)

    def snapshot(self) -> Snapshot:
        raise NotImplementedError

    def load_model(self, path: PathLike) -> None:
        """Take the weights and statistics of a model folder, or of a run folder's last model."""
        load_model(self, path)
        self._writer = None  # policy.h5 has the clipping bound built in

    def model_files(self) -> dict[str, bytes]:
        return self.files_for_later()()

    def files_for_later(self) -> Callable[[], dict[str, bytes]]:
        """What will give `model_files` as they are now. Most best models are never written."""
        return partial(self._model_writer().files, self.snapshot())

    def call(self, observations: Any) -> Any:
        """What policy.h5 gives for a batch of raw observations."""
        return self._policy_model()(observations)

    def predict(self, x: Any, *arguments: Any, **options: Any) -> Any:
        """As `call`, so discrete actions come as scores. `policy().predict` gives the actions."""
        return self._policy_model().predict(x, *arguments, **options)

    def predict_on_batch(self, x: Any) -> Any:
        return self._policy_model().predict_on_batch(x)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self._policy_model().compute_output_shape(input_shape)

    def save(self, filepath: PathLike, overwrite: bool = True, **options: Any) -> None:
        """One .keras or .h5 file. Keras opens it as the policy, and we as a model folder."""
        path = Path(filepath).expanduser()
        if options.get("zipped") is False:
            return self._policy_model().save(path, overwrite=overwrite, **options)
        if path.suffix not in _SUFFIXES:
            raise UsageError("save writes a .keras or .h5 file. For a folder, use save_model.")
        if path.exists() and not overwrite:
            raise UsageError(f"{path} exists, and overwrite is False.")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".partial.{path.name}")
        try:
            self._policy_model().save(draft, **options)
            embed(draft, self.model_files())
            move(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def load_weights(self, filepath: PathLike, *arguments: Any, **options: Any) -> None:
        """From a file that `save_weights` or `save` wrote."""
        is_own = Path(filepath).suffix in _SUFFIXES and not str(filepath).endswith(".weights.h5")
        if is_own or Path(filepath).is_dir():
            return self.load_model(filepath)
        super().load_weights(filepath, *arguments, **options)

    def export(
        self, filepath: PathLike, format: str | None = None, verbose: Any = None
    ) -> float | None:
        """Write and check the policy as `python -m agents.export` does. Gives the largest error.

        By default .onnx is ONNX, .tflite is LiteRT, .c is C, and any other name is a SavedModel.
        """
        format = format_of(filepath, format)
        out = checked_destination(format, filepath)
        description = self.snapshot().description
        return export(description, self.actor, self.normalizer.shown(), format, out)

    def get_weights(self) -> list[np.ndarray]:
        """Keras' weights and then the statistics, without which they are another policy."""
        statistics = self.normalizer.moments().values()
        return [*super().get_weights(), *map(np.array, statistics)]

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        names = list(self.normalizer.moments())
        super().set_weights(weights[: -len(names)])
        self._set_statistics(dict(zip(names, weights[-len(names) :], strict=True)))

    def save_own_variables(self, store: Any) -> None:
        """`save_weights` keeps the statistics too."""
        super().save_own_variables(store)
        for name, value in self.normalizer.moments().items():
            store[name] = np.asarray(value)

    def load_own_variables(self, store: Any) -> None:
        names = self.normalizer.moments().keys()
        own = {name: store[name] for name in set(store.keys()) - names}
        if self.config.has_replay and not self.log_std_stateless.shape[0]:
            own = without_epsilon(own)
        super().load_own_variables(own)
        self._set_statistics({name: np.asarray(store[name]) for name in names})

    def _set_statistics(self, statistics: dict[str, Any]) -> None:
        self.normalizer.restore({**self.normalizer.state(), "obs": statistics})

    def _model_writer(self) -> ModelWriter:
        if self._writer is None:
            with tf.init_scope(), tf.device(self.device):
                self._writer = ModelWriter(self.snapshot(), self.config.has_own_layers)
        return self._writer

    def _policy_model(self) -> keras.Model:
        policy = self._model_writer().policy
        if policy is None:
            raise UsageError("This actor has no plain Keras form. Use act() and save_model().")
        with tf.init_scope():  # or a graph that calls the agent would keep setting these
            policy.follow(self.normalizer.actor_scaling)
        return policy.model
