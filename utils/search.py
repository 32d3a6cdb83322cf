"""A sweep from start to end: trials while there is room for them, and then the winner."""

import json
import logging
import shlex
import sys
from dataclasses import dataclass, replace
from typing import Any

import optuna
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from agents.config import AgentConfig
from agents.config.base import folded
from agents.config.limits import by_name, column, in_words, over_limit
from agents.config.stored import record_keys, restore_value
from agents.errors import CommonError, RunError, UsageError
from agents.jobs.job import Job, edited_keys
from agents.jobs.pool import Pool, open_pool, start_early
from agents.jobs.seeds import (
    check_no_group,
    checked,
    seed_folder,
    summary,
    train_seeds,
    without_repeated_warnings,
)
from agents.results import Run, compare, read_runs
from agents.results.naming import value_text
from agents.results.report import figure, table
from agents.runs import run_folder
from agents.runs.recall import keys_of_earlier_runs
from agents.runs.trust import check_trusted, flag_of, trust_keys
from agents.system.progress_bar import progress_bar
from agents.system.storage import replacing

from .space import Space, has_literal
from .study import KEYS, Study, excess, open_study
from .trial import Scoring, Trial, Verdict

log = logging.getLogger("agents")

BEST_FILE = "best_cfg.py"
_SHOWN, _CANDIDATES = 5, 3


@dataclass(frozen=True)
class Plan:
    trials: int
    seeds: list[int]
    fresh_seeds: list[int]
    column: str
    prunes: bool
    minimize: bool = False


@without_repeated_warnings()
def search(
    job: Job, space: Space, plan: Plan, jobs: int | None, ray: str | None, quiet: bool
) -> int:
    """`job` has the config that trials change, and the sweep's folder. Gives the exit status."""
    assert job.folder is not None
    run_folder.check_unused(job.folder)
    check_no_group(job.folder)
    local = start_early(plan.trials * len(plan.seeds), jobs, ray)
    kind, cfg, config, choices = checked(job)
    if plan.column.startswith("eval_") and config.eval_interval is None:
        raise UsageError(
            f"--column {plan.column} needs evaluations. Add --set eval_interval=10000."
        )
    pinned, cfg = job.pin(cfg), cfg | job.overrides
    about = record_keys(cfg)
    about |= {"agent": job.name, "--seeds": plan.seeds, "--column": plan.column}
    about |= {"--minimize": True} if plan.minimize else {}
    # So that trials differ only in what the space gives, which may be num_envs or rollout.
    seen = {k: x for k, x in choices.from_play().items() if k not in ("num_envs", "rollout")}
    pinned = replace(pinned, defaults=seen | keys_of_earlier_runs(job.folder))
    with (
        open_pool(config, jobs, ray, local) as pool,
        run_folder.locked(job.folder),
        open_study(job.folder, about, job.source) as study,
    ):
        sweep = Sweep(pinned, kind.Config, cfg, space, plan, study, pool, quiet)
        try:
            sweep.run_trials()
            print(sweep.standings(), flush=True)
            is_sound = sweep.confirm_winner(kind.command())
        except (KeyboardInterrupt, SystemExit):
            log.warning("Stopping after this iteration. The same command goes on from here.")
            raise
        except (CommonError, OSError) as error:
            error.add_note("Then the same command goes on from here.")
            raise
        finally:
            pool.close()  # while the folder is still locked
        if failed := [str(t.number) for t in study.trials if t.state == TrialState.FAIL]:
            raise RunError(
                f"{len(failed)} of {len(study.trials)} trials failed: {', '.join(failed)}."
            )
    return 0 if is_sound else 1


@dataclass(frozen=True)
class Sweep:
    job: Job
    Config: type[AgentConfig]
    cfg: dict[str, Any]
    space: Space
    plan: Plan
    study: Study
    pool: Pool
    quiet: bool

    @property
    def cost_limit(self) -> Any:
        """That of the config before a trial changes it, so a trial may aim below the limit."""
        config = self.Config.from_dict(self.cfg)
        return config.settings_at(config.total_steps).get("cost_limit")

    def run_trials(self) -> None:
        plan, study, limit = self.plan, self.study, self.cost_limit
        # Unsafe trials earn more, so pruning by return would stop just the safe ones.
        length = self.Config.from_dict(self.cfg).total_steps
        scoring = Scoring(
            plan.seeds, plan.column, limit, length if plan.prunes and limit is None else None
        )
        waiting, going = study.unfinished(), list[Trial]()
        with progress_bar(
            max(plan.trials, len(study.trials)), self._ended(), "trials", self.quiet
        ) as bar:
            while going or waiting or len(study.trials) < plan.trials:
                if self.pool.has_room and (waiting or len(study.trials) < plan.trials):
                    going += self._start(waiting.pop(0) if waiting else study.ask(), scoring, bar)
                    continue
                self.pool.wait()
                for trial in list(going):
                    if verdict := trial.verdict():
                        going.remove(trial)
                        self._end(trial.trial, verdict, bar)
                bar.update(0)

    def standings(self) -> str:
        trials, best = self.study.trials, self.study.ranking()[:_SHOWN]
        words = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned"}
        states = [words.get(trial.state, "failed") for trial in trials]
        counts = ", ".join(f"{states.count(word)} {word}" for word in sorted(set(states)))
        if not best:
            return f"Trials: {counts}."
        names = sorted({name for trial in best for name in trial.user_attrs[KEYS]})
        limits, size = by_name(self.cost_limit), max(abs(trial.values[0]) for trial in best)
        rows = [
            [
                str(trial.number),
                figure(trial.values[0], size),
                *(figure(by_name(trial.user_attrs["cost"])[x], most) for x, most in limits.items()),
                *(value_text(trial.user_attrs[KEYS].get(name, "")) for name in names),
            ]
            for trial in best
        ]
        header = ["trial", "mean", *(column("cost", name) for name in limits), *names]
        return f"Trials: {counts}. The best, on the sweep's own seeds:\n\n{table(header, rows)}\n"

    def confirm_winner(self, command: str) -> bool:
        """Train the best trial on fresh seeds, since luck helped it to win on the old.

        If it breaks a cost limit there, the next takes its place. False if a seed failed.
        """
        assert self.job.folder is not None
        file, limit, ranking = self.job.folder / BEST_FILE, self.cost_limit, self.study.ranking()
        file.unlink(missing_ok=True)
        if not ranking:
            raise RunError("No trial is complete. Mend what failed, and raise --trials.")
        for trial in [each for each in ranking if not excess(each)][:_CANDIDATES]:
            runs = self._on_fresh_seeds(trial)
            is_whole = len(runs) == len(self.plan.fresh_seeds)
            if limit is not None:
                if not is_whole:
                    raise RunError(
                        f"Trial {trial.number} failed on a fresh seed, so its cost is not known. "
                        "Mend what failed; the same command goes on from here."
                    )
                if over_limit(cost := compare(runs, self.plan.column)[0].cost, limit):
                    print(f"Its cost of {in_words(cost)} is over the limit, so it cannot win.\n")
                    continue
            text = self.space.config_file(self.job, trial)
            with replacing(file) as stream:
                stream.write(
                    f'"""Trial {trial.number}, the winner of its sweep."""\n\n{text}'.encode()
                )
            given = record_keys(self.job.overrides)
            secrets = "".join(f" {flag_of(x)}VALUE" for x in given if not has_literal(given[x]))
            print(f"Train with it: {command} --cfg {shlex.quote(str(file))}{secrets}")
            return is_whole
        raise RunError(
            f"No trial is within the cost limit of {in_words(limit, 'g')} on both its own seeds "
            "and fresh ones, so there is no winner. Raise --trials, train for longer, or let the "
            "space aim at a lower cost_limit."
        )

    def _on_fresh_seeds(self, trial: FrozenTrial) -> list[Run]:
        """The runs that did not fail."""
        assert self.job.folder is not None
        recorded = trial.user_attrs[KEYS]
        keys = {name: restore_value(x) for name, x in recorded.items() if has_literal(x)}
        check_trusted(keys, self.job.folder)
        if keys.keys() != recorded.keys():
            again = self.space.overrides(FixedTrial(trial.params, trial.number))
            keys |= {name: x for name, x in again.items() if name in recorded.keys() - keys}
            if changed := edited_keys(recorded, record_keys(keys)):
                raise UsageError(
                    f"The space no longer gives trial {trial.number} its {' and '.join(changed)}. "
                    "Undo that change, or choose another --run-dir."
                )
        job, seeds = self._job(f"fresh/trial-{trial.number}", keys), self.plan.fresh_seeds
        total_steps = self.Config.from_dict(self.cfg | keys).total_steps
        failures = train_seeds(self.pool, job, seeds, total_steps, self.quiet)
        seeds = [seed for seed in seeds if seed not in failures]
        assert job.folder is not None
        print(
            f"Trial {trial.number} on fresh seeds: {summary(job.folder, seeds, self.plan.column)}"
        )
        return read_runs(*(seed_folder(job.folder, seed) for seed in seeds))

    def _start(self, trial: optuna.Trial, scoring: Scoring, bar: Any) -> list[Trial]:
        """Nothing if the trial cannot run. A fault that every trial would have ends the sweep."""
        try:
            keys = self.space.overrides(trial)
            if unknown := folded(keys).keys() - self.Config.rules().keys():
                self.Config.from_dict(dict.fromkeys(unknown))  # raises, with the nearest name
        except UsageError:
            self.study.discard(trial)
            raise
        recorded = json.loads(json.dumps(record_keys(keys)))
        if edited_keys(trial.user_attrs.get(KEYS, recorded), recorded):
            log.warning(f"Trial {trial.number} is dropped: the space has changed since it began.")
            self.study.discard(trial)
            return []
        trial.set_user_attr(KEYS, recorded)
        try:
            config = self.Config.from_dict(self.cfg | keys)
            trust_keys(vars(config))
        except UsageError as error:
            self._end(trial, Verdict(TrialState.FAIL, f"failed: {error}"), bar)
            return []
        job = self._job(f"trial-{trial.number}", keys)
        return [Trial(trial, job, config.total_steps, scoring, self.pool)]

    def _end(self, trial: optuna.Trial, verdict: Verdict, bar: Any) -> None:
        self.study.end(trial, verdict.state, verdict.score)
        keys = " ".join(f"{k}={value_text(value)}" for k, value in trial.user_attrs[KEYS].items())
        if verdict.state == TrialState.FAIL or not self.quiet:
            bar.write(f"Trial {trial.number} ({keys}) {verdict.text}", sys.stderr)
        bar.update(1)

    def _ended(self) -> int:
        return sum(trial.state.is_finished() for trial in self.study.trials)

    def _job(self, folder: str, keys: dict[str, Any]) -> Job:
        assert self.job.folder is not None
        return replace(
            self.job, overrides=self.job.overrides | keys, folder=self.job.folder / folder
        )
