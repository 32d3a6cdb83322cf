"""What a run prints."""

import sys
from contextlib import ExitStack

from keras.callbacks import Callback

from agents.collect.scores import with_interval
from agents.collect.self_play import VS_EARLIER
from agents.config.limits import from_columns, in_words
from agents.runs.progress import Logs
from agents.system.progress_bar import progress_bar


class ProgressBar(Callback):
    """Says where the run trains, and then shows return, length and speed."""

    def __init__(self) -> None:
        super().__init__()
        self._closing = ExitStack()

    def on_train_begin(self, logs: Logs) -> None:
        agent = self.model
        print(
            f"{type(agent).__name__} on {agent.source.name}, seed {agent.config.seed}, "
            f"device {agent.device.strip('/')}. {agent.rollouts.description}",
            file=sys.stderr,
        )
        if chosen := agent.choices.in_words():
            print(chosen, file=sys.stderr)
        bar = progress_bar(agent.config.total_steps, agent.step, "steps", smoothing=0.3)
        self._bar = self._closing.enter_context(bar)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if logs["episode_return"] is not None:
            costs = from_columns("episode_cost", logs)
            cost = "" if costs is None else f", cost {in_words(costs)}"
            score = with_interval(logs["episode_return"], None)
            length = f"{logs['episode_length']:,.{int(logs['episode_length'] < 100)}f}"
            if (earlier := logs.get(VS_EARLIER)) is not None:
                score += f" against the opponents, {earlier:.2f} against earlier versions"
            self._bar.set_postfix_str(f"return {score}, length {length}{cost}", refresh=False)
        self._bar.update(min(logs["step"], self._bar.total) - self._bar.n)

    def close(self) -> None:
        self._closing.close()
