"""`--seeds`: a run for each seed, in one folder that can be resumed as a whole."""

import json
import logging
import shlex
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.config import AgentConfig
from agents.config.base import folded
from agents.config.sources import file_of
from agents.config.stored import record_keys, source_record
from agents.diagnosis.case import Case
from agents.diagnosis.report import closing_words
from agents.envs.source import EnvSource
from agents.errors import CommonError, UsageError
from agents.imitation import source_scores
from agents.imitation.sources import open_source
from agents.jobs.job import Job, Outcome, edited_keys
from agents.jobs.pool import Pool, open_pool, start_early
from agents.jobs.process import OUTPUT_FILE
from agents.migrations.configs import migrated_group
from agents.results import compare, read_runs
from agents.results.report import figure, report
from agents.runs import run_folder
from agents.runs.progress_file import latest
from agents.runs.recall import keys_of_earlier_runs, recall
from agents.runs.trust import trusted_config_file
from agents.system.progress_bar import progress_bar
from agents.system.storage import read_versioned_json, refusing_damage, write_versioned_json
from agents.training.choices import FROM_PLAY, Choices
from agents.training.inspection import inspect_run
from agents.training.rates import check_can_learn

if TYPE_CHECKING:
    from agents.agent import Agent

log = logging.getLogger("agents")

GROUP_FILE = "seeds.json"


def is_group(folder: Path | None) -> bool:
    return folder is not None and (folder / GROUP_FILE).exists()


def check_no_group(folder: Path) -> None:
    if is_group(folder) and any(folder.glob(f"seed-*/{run_folder.CONFIG_FILE}")):
        raise UsageError(
            f"{folder} already holds a group of seeds. "
            f"Choose another folder, or go on with --resume {folder}"
        )


@contextmanager
def without_repeated_warnings() -> Iterator[None]:
    """Every run of a config has the same warnings."""
    said = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@without_repeated_warnings()
def train_group(job: Job, seeds: list[int], jobs: int | None, ray: str | None, quiet: bool) -> int:
    """`job.folder` is the group's. Gives the exit status."""
    began_with, seen = None, None
    if job.resume:
        job, seeds, began_with, seen = _recalled(job, seeds)
    local = start_early(len(seeds), jobs, ray)
    kind, cfg, config, choices = checked(job)
    source = source_record(job.source, cfg) if job.source else None
    if began_with and source and (edited := edited_keys(began_with["keys"], source["keys"])):
        raise UsageError(
            f"{' and '.join(edited)} changed in {job.source} since these seeds began. "
            "Undo that, or pass --cfg again to go on with the change."
        )
    environment = EnvSource(config.environment).name
    if job.folder is None and config.log_dir is None:
        raise UsageError("--seeds needs a folder for its runs. Pass --run-dir, or set log_dir.")
    group = {"algorithm": job.name, "seeds": seeds, "source": source}
    seen = choices.from_play() if seen is None else seen
    group |= {"overrides": record_keys(job.overrides), "from_play": seen}
    with open_pool(config, jobs, ray, local) as pool:
        folder = job.folder or run_folder.new_run_folder(
            str(config.log_dir), kind.__name__.lower(), environment
        )
        for seed in [] if job.resume else seeds:
            run_folder.check_unused(seed_folder(folder, seed))
        again = f"{kind.command()} --resume {shlex.quote(str(folder))}"
        again += f" --ray {shlex.quote(ray)}" if ray else ""
        with run_folder.locked(folder):
            write_versioned_json(folder / GROUP_FILE, group)
            if not quiet:
                print(
                    f"{kind.__name__} on {environment}, {len(seeds)} seed{'s' * (len(seeds) > 1)}, "
                    f"{min(pool.slots, len(seeds))} at a time{' on Ray' * bool(ray)}, in {folder}",
                    file=sys.stderr,
                )
                if not job.resume and (chosen := choices.in_words()):
                    print(chosen, file=sys.stderr)
            try:
                job = replace(
                    job.pin(cfg), folder=folder, defaults=seen | keys_of_earlier_runs(folder)
                )
                failures = train_seeds(pool, job, seeds, config.total_steps, quiet)
            except (KeyboardInterrupt, SystemExit):
                log.warning(f"Stopping after this iteration. Go on with:\n  {again}")
                raise
            except (CommonError, OSError) as error:
                error.add_note(f"Then go on with:\n  {again}")
                raise
            finally:
                pool.close()  # while the folder is still locked
    print(summary(folder, [seed for seed in seeds if seed not in failures]))
    if not failures:
        print(f"Curves: agents-compare {shlex.quote(str(folder))} --plot curves.png")
    ended = read_runs(*(seed_folder(folder, seed) for seed in seeds if seed not in failures))
    for line in closing_words([Case.of(run) for run in ended if run.step]):
        print(line)
    if not failures:
        return 0
    log.error(
        f"Error: {len(failures)} of {len(seeds)} seeds failed, and the summary leaves them out: "
        f"{', '.join(map(str, sorted(failures)))}. Go on with:\n  {again}"
    )
    is_usage = len(failures) == len(seeds) and {f.status for f in failures.values()} == {2}
    return 2 if is_usage else 1


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def seed_job(job: Job, seed: int) -> Job:
    """One seed of a job whose folder is the group's."""
    assert job.folder is not None
    overrides = job.overrides | {"seed": seed}
    return replace(job, overrides=overrides, folder=seed_folder(job.folder, seed))


def train_seeds(
    pool: Pool, job: Job, seeds: Sequence[int], total_steps: int, quiet: bool
) -> dict[int, Outcome]:
    """Train them all under one progress bar. Gives those that failed, which it has reported."""
    assert job.folder is not None
    folders = {seed: seed_folder(job.folder, seed) for seed in seeds}
    steps = {seed: min(latest(folders[seed])[0], total_steps) for seed in seeds}
    going = {seed: pool.submit(seed_job(job, seed), total_steps) for seed in seeds}
    returns, failures = dict[int, float](), dict[int, Outcome]()
    with progress_bar(total_steps * len(seeds), sum(steps.values()), "steps", quiet) as bar:
        while going:
            pool.wait()
            for seed, future in list(going.items()):
                is_done = future.done()
                if is_done or future.running():
                    step, score = latest(folders[seed])
                    steps[seed] = min(step, total_steps)
                    returns |= {} if score is None else {seed: score}
                if is_done and (failure := going.pop(seed).result()):
                    same = [other for other in failures if failures[other].error == failure.error]
                    cause = f"So did seed {same[0]}, in the same way." if same else failure.error
                    log.error(f"Seed {seed} failed: {cause}\nSee {folders[seed] / OUTPUT_FILE}")
                    failures[seed] = failure
            mean = f", return {statistics.fmean(returns.values()):.1f}" if returns else ""
            bar.set_postfix_str(f"{len(seeds) - len(going)} of {len(seeds)} ended{mean}", False)
            bar.update(sum(steps.values()) - bar.n)
    return failures


def summary(folder: Path, seeds: Sequence[int], column: str = "episode_return") -> str:
    """What agents-compare says of these seeds, and the score of each."""
    runs = read_runs(*(seed_folder(folder, seed) for seed in seeds))
    scores = {run.seed: score for run in runs if (score := run.final(column)) is not None}
    files = {run.seed: run.folder / source_scores.SCORES_FILE for run in runs}
    cloned = [
        f"Seed {seed}: {source_scores.in_words(json.loads(file.read_bytes()))}"
        for seed, file in files.items()
        if file.exists()
    ]
    if cloned and not scores:
        return "\n".join(cloned)
    if not scores:
        return "No episode has ended. clip_eplength cuts long ones." if runs else "No seed ended."
    size = max(map(abs, scores.values()))
    each = ", ".join(f"{seed}: {figure(score, size)}" for seed, score in scores.items())
    return "\n".join([report(compare(runs, column)), "", f"By seed: {each}", *cloned])


def _recalled(job: Job, seeds: list[int]) -> tuple[Job, list[int], Any, dict[str, Any]]:
    """The group's job and seeds with the new ones on top, its source unless that is given again,
    and the defaults that random play gave it."""
    assert job.folder is not None
    folder, path = job.folder, job.folder / GROUP_FILE
    fix = "Give the folder that --seeds wrote, or resume one run without --seeds."
    group = read_versioned_json(path, fix)
    with refusing_damage(path, fix, "is damaged"):
        group = migrated_group(group)
        algorithm, source = group["algorithm"], None if job.source else group["source"]
        seeds = sorted({*seeds, *map(int, group["seeds"])})
        name = source["name"] if source else job.source
        recorded = dict(group["overrides"])
        seen = {k: x for k, x in dict(group.get("from_play", {})).items() if k in FROM_PLAY}
    if algorithm != job.name:
        raise UsageError(
            f"{job.folder} holds runs of {algorithm}, not of {job.name}. "
            f"Resume them with: python -m agents.{algorithm} --resume {job.folder}"
        )
    if source:
        trusted_config_file(str(name), folder)
    overrides = recall(recorded, job.overrides, folder)
    if group["format_version"] < 5 and not file_of(name or ""):
        # Presets have changed with the defaults. The seeds keep their length, and their other keys.
        if source and "total_steps" in source["keys"]:
            overrides.setdefault("total_steps", source["keys"]["total_steps"])
        source = None
    return replace(job, source=name, overrides=overrides), seeds, source, seen


def checked(job: Job) -> "tuple[type[Agent], dict[str, Any], AgentConfig, Choices]":
    """`job.load()` and the whole config, so that a mistake is one error and not one a run."""
    if "seed" in job.overrides:
        raise UsageError("The seeds come from --seeds. Leave out --seed and --set seed=...")
    kind, cfg = job.load()
    given = folded(cfg | job.overrides)
    config, setup, _, choices = inspect_run(kind, kind.Config.from_dict(given), given)
    if not job.resume:
        check_can_learn(config, 0)
    if config.demonstrations is not None and not job.resume:  # checkpoints do not need it
        open_source(config.demonstrations, setup.task)
    return kind, cfg, config, choices
