"""One trial of a sweep: its seeds' runs, and what Optuna is told of them."""

import statistics
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import optuna
from optuna.trial import TrialState

from agents.config import limits
from agents.config.limits import Costs, by_name
from agents.errors import UsageError, suggestion
from agents.jobs.job import Job
from agents.jobs.pool import Pool
from agents.jobs.process import OUTPUT_FILE
from agents.jobs.seeds import seed_folder, seed_job
from agents.results import Run, compare, read_runs
from agents.results.report import figure
from agents.runs.progress_file import latest

_QUARTERS = 4


@dataclass(frozen=True)
class Verdict:
    state: TrialState
    text: str
    score: float | None = None


@dataclass(frozen=True)
class Scoring:
    """How every trial of a sweep is scored."""

    seeds: Sequence[int]
    column: str
    cost_limit: Costs | None
    pruned_steps: int | None  # only trials of this length compare at their quarters


class Trial:
    def __init__(
        self, trial: optuna.Trial, job: Job, total_steps: int, scoring: Scoring, pool: Pool
    ) -> None:
        assert job.folder is not None
        self.trial, self._scoring, self._pool = trial, scoring, pool
        self._total_steps = total_steps
        self._folders = [seed_folder(job.folder, seed) for seed in scoring.seeds]
        self._futures = [pool.submit(seed_job(job, seed), total_steps) for seed in scoring.seeds]
        self._stages = list(self._all_stages()) if total_steps == scoring.pruned_steps else []

    def verdict(self) -> Verdict | None:
        """None while the trial goes on."""
        done = [future.done() for future in self._futures]
        verdict = self._failure() or self._pruning(finished=all(done))
        if verdict:
            for future in reversed(self._futures):
                self._pool.stop(future)
        return verdict or (self._completion() if all(done) else None)

    def _all_stages(self) -> Iterator[tuple[int, int]]:
        """(seeds, quarters): the seeds that start together as they go, then each further seed."""
        together = min(self._pool.slots, len(self._folders))
        yield from ((together, quarters) for quarters in range(1, _QUARTERS))
        yield from ((count, _QUARTERS) for count in range(together, len(self._folders)))

    def _failure(self) -> Verdict | None:
        for folder, future in zip(self._folders, self._futures, strict=True):
            if future.done() and (failure := future.result()):
                text = f"failed: {failure.error}\nSee {folder / OUTPUT_FILE}"
                return Verdict(TrialState.FAIL, text)
        return None

    def _pruning(self, finished: bool) -> Verdict | None:
        """A finished trial still reports its stages, as a baseline for later ones."""
        while self._stages:
            count, quarters = self._stages[0]
            step, folders = self._total_steps * quarters // _QUARTERS, self._folders[:count]
            if any(latest(folder)[0] < step for folder in folders):
                break
            del self._stages[0]
            runs = read_runs(*folders)
            runs = runs if quarters == _QUARTERS else [run.until(step) for run in runs]
            if (score := self._mean(runs)) is None:
                continue
            with warnings.catch_warnings(action="ignore"):  # a continued trial reports again
                self.trial.report(score, quarters + count * (quarters == _QUARTERS))
            if not finished and self.trial.should_prune():
                place = f"at step {step:,} of {count} seed{'s' * (count > 1)}"
                return Verdict(TrialState.PRUNED, f"is pruned {place}, at {figure(score)}")
        return None

    def _completion(self) -> Verdict:
        runs, limit = read_runs(*self._folders), self._scoring.cost_limit
        column = self._scoring.column
        if column not in runs[0].columns and runs[0].final() is not None:
            hint = suggestion(column, runs[0].columns)
            raise UsageError(f"A trial's progress.csv has no column {column!r}.{hint}")
        if (score := self._mean(runs)) is None:
            return Verdict(TrialState.FAIL, f"failed: a seed has no {self._scoring.column} yet.")
        text = f"scores {figure(score)}"
        if limit is not None:
            cost = compare(runs, self._scoring.column)[0].cost
            if by_name(cost).keys() != by_name(limit).keys():
                return Verdict(TrialState.FAIL, "failed: it has no cost to hold to the limit.")
            self.trial.set_user_attr("cost", cost)
            each = []
            for name, most in by_name(limit).items():
                spent = by_name(cost)[name]
                # Costs in different units compare only as shares of their limits.
                excess = (spent - most) / ((most or 1) if name else 1)
                self.trial.set_constraint(limits.column("cost_limit", name), excess)
                each.append(
                    f"{name} {figure(spent, most)}{', over the limit' * (spent > most)}".lstrip()
                )
            text += f" at a cost of {' and '.join(each)}"
        return Verdict(TrialState.COMPLETE, text, score)

    def _mean(self, runs: list[Run]) -> float | None:
        scores = [score for run in runs if (score := run.final(self._scoring.column)) is not None]
        return statistics.fmean(scores) if len(scores) == len(runs) else None
