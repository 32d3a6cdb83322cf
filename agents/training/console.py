"""What a run prints."""

import shlex
import sys
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from agents.training.callback import AgentCallback
from agents.training.progress import Logs

if TYPE_CHECKING:
    from agents.agent import Agent


class ProgressBar(AgentCallback):
    """Says where the run trains, and then shows return and speed."""

    _bar: Any = None

    def on_train_begin(self, logs: Logs) -> None:
        agent = self.agent
        print(
            f"{type(agent).__name__} on {agent.source.name}, seed {agent.config.seed}, "
            f"device {agent.device.strip('/')}. {agent.supply.description}",
            file=sys.stderr,
        )
        self._bar = tqdm(
            total=agent.config.total_steps,
            initial=agent.step,
            unit=" steps",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 10,
        )

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if logs["episode_return"] is not None:
            cost = "" if logs["episode_cost"] is None else f", cost {logs['episode_cost']:.1f}"
            self._bar.set_postfix_str(f"return {logs['episode_return']:.1f}{cost}", refresh=False)
        self._bar.update(min(logs["step"], self._bar.total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def closing_lines(agent: "Agent") -> list[str]:
    """The score, and where to find the results."""
    recent = agent.supply.episodes.recent
    score, _, cost = recent.means()
    lines = [f"No episode has ended in {agent.step:,} steps. clip_eplength cuts long ones."]
    if score is not None:
        lines = [
            f"Score: {score:.1f}{'' if cost is None else f', at a cost of {cost:.1f}'} "
            f"(the mean return of the last {len(recent.returns)} training episodes, "
            f"after {agent.step:,} steps)"
        ]
    lines += agent.closing_remarks()
    if agent.run_dir and agent.config.save_models:
        lines.append(f"Model: {agent.run_dir / 'models' / 'last'}")
    if agent.run_dir:
        lines.append(f"Curves: tensorboard --logdir {shlex.quote(str(agent.run_dir))}")
    return lines
