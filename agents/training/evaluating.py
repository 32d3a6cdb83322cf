"""Periodic evaluation during training."""

from keras.callbacks import Callback

from agents.config import AgentConfig
from agents.envs.source import EnvSource
from agents.experience.evaluation import play
from agents.seeding import Stream, derive_seed
from agents.training.progress import Logs

_COLUMNS = ("eval_return", "eval_length", "eval_cost")


class Evaluation(Callback):
    """Adds the `eval_*` columns. Every evaluation plays the same episodes, so they compare."""

    def __init__(self, config: AgentConfig, source: EnvSource) -> None:
        super().__init__()
        self._env = source.make() if config.eval_interval else None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        agent, config = self.model, self.model.config
        if self._env is None:
            return
        logs |= dict.fromkeys(_COLUMNS)
        if agent.progress.passed(config.eval_interval):
            seed = derive_seed(config.seed, Stream.EVALUATION)
            cap = int(config.settings_at(agent.step).get("clip_eplength", 0))
            result = play(agent.policy(), self._env, config.eval_episodes, seed, cap)
            logs |= zip(_COLUMNS, result.means(), strict=True)
            logs |= result.mean_info("eval_info/")

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
