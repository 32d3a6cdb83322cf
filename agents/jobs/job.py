"""One training run, described so that this process, another one or another machine can do it."""

import gc
import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agents.algorithms import agent_class
from agents.collect.scores import margin, with_interval
from agents.config.environment import is_fitted, wrappers, wrapping
from agents.config.limits import in_words
from agents.config.secrets import HIDDEN
from agents.config.sources import file_of, load_config
from agents.config.stored import differs, holds_code, record_keys, source_record
from agents.envs.wrapping import wrapper_name
from agents.errors import CommonError
from agents.imitation import source_scores
from agents.runs.run_folder import read_config
from agents.runs.trust import trust_config_file
from agents.system.startup import import_tensorflow, without_collection

if TYPE_CHECKING:
    from agents.agent import Agent

log = logging.getLogger("agents")


@dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    status: int = 0  # as of a command; negative if the process was killed
    error: str = ""
    is_common: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Job:
    algorithm: "str | type[Agent]"
    source: str | None  # what --cfg names, with an absolute path
    overrides: dict[str, Any]
    folder: Path | None = None
    resume: bool = False
    source_copy: str | None = None  # on another machine, where the file of `source` is
    pinned: tuple[bytes, dict[str, Any]] | None = None  # that file, and its recorded keys
    # For a new run, under all other keys: what it must have in common with the runs beside it.
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.algorithm if isinstance(self.algorithm, str) else self.algorithm.algorithm

    def load(self) -> "tuple[type[Agent], dict[str, Any]]":
        """The agent's class, and the dict that `source` names."""
        with without_collection():
            if ".py" in (self.source or ""):
                import_tensorflow()  # the user's file may import it, noisily
            cfg = load_config(self.source_copy or self.source, self.name) if self.source else {}
            trust_config_file(self.source or "")
            kind = self.algorithm
            kind = agent_class(kind) if isinstance(kind, str) else kind
            gc.freeze()  # the imports' objects live to the end, so no collection need visit them
        return kind, cfg

    def pin(self, cfg: dict[str, Any]) -> Self:
        """The job, for runs that start later and must all find this config in the file."""
        file = file_of(self.source or "")
        return replace(self, pinned=(file.read_bytes(), record_keys(cfg))) if file else self

    def train(self, quiet: bool) -> None:
        """Train in this process, and print the result."""
        kind, cfg = self.load()
        self._check_unedited(cfg)
        _note_replaced_wrappers(cfg.get("env_wrappers"), self.overrides.get("env_wrappers"))
        if self.resume:
            assert self.folder is not None
            agent = kind.resume(self.folder, _edits(cfg, self.folder) | self.overrides, quiet=quiet)
        else:
            agent = kind(self.defaults | cfg | self.overrides, run_dir=self.folder, quiet=quiet)
        if self.source:
            agent.run.folder.source = source_record(self.source, cfg)
        agent.run.says_findings, history = False, {}
        if agent.is_complete:
            print("This run is complete. --set total_steps=... extends it.")
            from agents.callbacks.tracking import send_again  # it imports Keras

            send_again(agent)
        else:
            with agent:
                history = agent.learn().history
        from agents.training.closing import closing_findings  # it imports Keras

        print("\n".join([*closing_lines(agent), *closing_findings(agent, agent.run, history)]))

    def _check_unedited(self, cfg: dict[str, Any]) -> None:
        file = file_of(self.source_copy or self.source or "")
        if not (file and self.pinned) or file.read_bytes() == self.pinned[0]:
            return
        if edited := edited_keys(self.pinned[1], record_keys(cfg)):
            raise CommonError(
                f"{' and '.join(edited)} changed in {self.source} while runs were waiting to "
                "start, so they would not compare. Undo that."
            )


def edited_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Of two dicts of recorded values."""
    same = {name for name in before if name in after and not differs(before[name], after[name])}
    return sorted({*before, *after} - same)


def _note_replaced_wrappers(before: Any, after: Any) -> None:
    def names(entries: Any) -> list[str]:
        return [wrapper_name(wrapping(entry)[0]) for entry in wrappers.convert(entries)]

    is_replaced = all(each and wrappers.accepts(each) for each in (before, after))
    if is_replaced and (dropped := ", ".join(x for x in names(before) if x not in names(after))):
        log.warning(f"--wrapper replaces the config's wrappers, so this leaves out {dropped}.")


def _edits(cfg: dict[str, Any], run: Path) -> dict[str, Any]:
    """A config given again brings its code, secrets and edits, and undoes no earlier --set."""
    recorded = read_config(run)
    began_with = (recorded.get("source") or {}).get("keys", {})
    now = record_keys(cfg)
    edits = {}
    for name, value in cfg.items():
        is_edited = name not in began_with or differs(began_with[name], now[name])
        if is_edited or holds_code(now[name]) or not differs(now[name], recorded.get(name)):
            edits[name] = value
        elif isinstance(value, dict):
            entries = {f"{name}.{inner}": x for inner, x in value.items()}
            edits |= {k: entries[k] for k, x in record_keys(entries).items() if HIDDEN in repr(x)}
    return edits


def closing_lines(agent: "Agent") -> list[str]:
    """The score, and where to find the results."""
    recent = agent.episodes.recent
    score, _, cost = recent.means(agent.config.cost_names)
    at_a_cost = "" if cost is None else f", at a cost of {in_words(cost)}"
    lines = []
    if score is not None:
        lines = [
            f"Score: {with_interval(score, margin(recent.returns))}{at_a_cost}, as the mean return "
            f"of the last {len(recent.returns)} training episodes, after {agent.step:,} steps"
        ]
        if len(first := agent.rollouts.evidence.first):
            lines[0] += f". The first policy scored {with_interval(first[:, 0].mean(), None)}."
    elif agent.step:
        lines = [f"No episode has ended in {agent.step:,} steps. clip_eplength cuts long ones."]
    if is_fitted(agent.source.name):
        lines = [line.replace("Score:", "Score in the fitted simulator:") for line in lines]
        lines.append("That is not the plant's score. python -m agents.evaluate estimates that.")
    if agent.demonstration_scores and agent.run.quiet:  # or else the run has said so
        lines.append(source_scores.in_words(agent.demonstration_scores))
    lines += agent.closing_remarks() if agent.step else []
    if agent.run_dir and agent.config.save_models:
        lines.append(f"Model: {agent.run_dir / 'models' / 'last'}")
    if agent.run_dir:
        lines.append(f"Curves: tensorboard --logdir {shlex.quote(str(agent.run_dir))}")
    return lines
