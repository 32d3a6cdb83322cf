"""`python -m agents.evaluate`: the score of a saved policy, a group of seeds or a controller."""

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.cli.flags import add_environment_flags, at_least, environment_keys
from agents.collect.result import Result
from agents.collect.scores import margin, with_interval
from agents.collect.tournament import outcome_figures, outcome_lines
from agents.config.environment import names_code
from agents.config.keys import MOST
from agents.config.limits import by_name, in_words, names_of
from agents.deploy.description import read_description
from agents.deploy.folder import find_model
from agents.envs.info import means
from agents.envs.lookup import resolve
from agents.envs.source import EnvSource
from agents.errors import UsageError, run_command
from agents.fitted.estimate import estimate_lines
from agents.results import grid
from agents.results.pictures import check_can_plot, save_picture
from agents.runs.recall import has_own_evaluation, recall, saved_environment
from agents.safety.cost_report import cost_figures, cost_lines
from agents.saved_policy import config_for
from agents.scoring import Player, first_cost_limit

_SOURCE = "a model folder, a run for its last model, a group of seeds, or a module:callable"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.evaluate", description="Score a policy.", allow_abbrev=False
    )
    add = parser.add_argument
    add("path", metavar="SOURCE", help=_SOURCE)
    add("--against", metavar="SOURCE", help="play this too, and give the paired difference")
    add("--opponent", metavar="random|SOURCE", help="in a game, who has the other seats")
    add_environment_flags(parser, on_env="default: the run's own, or its eval_environment")
    add("--as-trained", action="store_true", help="ignore eval_environment and eval_env_kwargs")
    add("--cfg", metavar="FILE.py[:name]", help="the training config, if the run needs its code")
    add("--episodes", type=at_least(1, MOST), default=10, metavar="N", help="default: 10")
    add("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
    add("--stochastic", action="store_true", help="act with the noise of training")
    add("--max-steps", type=at_least(1), metavar="N", help="cut episodes here (default: never)")
    add("--video", type=Path, metavar="FILE", help="film the episodes, as .mp4 or .gif")
    add(
        "--grid",
        metavar="key=a,b,c",
        type=grid.axis,
        action="append",
        default=[],
        help="play each value of this argument of the environment, in every combination",
    )
    add("--plot", type=Path, metavar="FILE", help="draw the grid: .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _evaluate(arguments))


def _evaluate(arguments: argparse.Namespace) -> None:
    if arguments.plot and not arguments.grid:
        raise UsageError("--plot draws a grid. Add --grid key=a,b,c, or leave it out.")
    with contextlib.redirect_stdout(sys.stderr):  # environments print too
        report, lines = (_over_grid if arguments.grid else _report)(arguments)
    print(json.dumps(report) if arguments.json else "\n".join(lines))


def _over_grid(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    if arguments.video:
        raise UsageError("--video films one cell. Give its values with --env-arg, not --grid.")
    if arguments.plot:
        check_can_plot(arguments.plot)
    cells = []
    for kwargs in grid.combinations(arguments.grid):
        own = [*arguments.env_arg, {f"env_kwargs.{name}": x for name, x in kwargs.items()}]
        report = _report(argparse.Namespace(**vars(arguments) | {"env_arg": own}))[0]
        cells.append({"env_kwargs": kwargs} | report)
    if arguments.plot:
        save_picture(lambda: grid.draw(cells), arguments.plot)
    return {"grid": cells, "worst": grid.worst(cells)["env_kwargs"]}, grid.lines(cells)


def _report(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    (own, *rival), limit = _play(arguments)
    report, lines = _figures(own, limit), _lines(own, limit)
    for other in rival:
        difference, half = _difference(own, other)
        low, high = (None, None) if half is None else (difference - half, difference + half)
        report["against"] = _figures(other, limit)
        report["difference"] = {"mean": difference, "low": low, "high": high}
        lines += ["", f"Against {arguments.against}:", *_lines(other, limit), ""]
        lines.append(f"Difference on the same episodes: {with_interval(difference, half)}")
    return report, lines


def _play(arguments: argparse.Namespace) -> tuple[list[dict[str, Result]], Any]:
    """For each source, each member's result, and the cost limit. All play the same episodes."""
    sources = [_members(text) for text in (arguments.path, arguments.against) if text]
    folders = [x for members in sources for x in members.values() if isinstance(x, Path)]
    if arguments.video and len(sources[0]) > 1:
        raise UsageError(f"--video films one policy. Name one, such as {folders[0].parents[1]}")
    first = folders[0] if folders else None
    cfg = config_for(first, arguments.cfg)
    keys = _environment(arguments, cfg, first)
    building = {name: value for name, value in keys.items() if name != "inherited"}
    players = [
        {name: Player.of(x, {**cfg, **building} if cfg else None) for name, x in members.items()}
        for members in sources
    ]
    everyone = [player for side in players for player in side.values()]
    limit = first_cost_limit(everyone, cfg)
    cap = next(filter(None, (player.max_episode_steps for player in everyone)), None)
    limits = {"max_steps": arguments.max_steps, "time_limit": cap, "cost_limit": limit}
    usual_wrappers = read_description(first).needs_wrappers if first else []

    def score(player: Player, video: Path | None) -> Result:
        """On the same environment, under the wrappers that this policy needs."""
        own, of, is_chosen = {}, player.description, bool(arguments.wrapper)
        if of and not is_chosen and of.needs_wrappers != usual_wrappers:
            recorded = {"env_wrappers": of.env_keys.get("env_wrappers", [])}
            own = recall(recorded, {}, Path(str(player.origin)))
        how = (arguments.episodes, arguments.seed, arguments.stochastic)
        return player.score(EnvSource.of(keys | own), *how, video, is_chosen, **limits)

    results = [
        {name: score(player, video) for name, player in side.items()}
        for side, video in zip(players, (arguments.video, None), strict=False)
    ]
    if arguments.video:
        print(f"Wrote {arguments.video}")
    return results, limit


def _members(text: str) -> dict[str, Any]:
    """A source's model folders by name, or its controller."""
    path = Path(text).expanduser()
    if names_code(text):
        return {text: resolve(text)}
    seeds = sorted(path.glob("seed-*/"), key=lambda run: (len(run.name), run.name))
    return {run.name: find_model(run) for run in seeds or [path]}


def _environment(arguments: argparse.Namespace, cfg: Any, folder: Path | None) -> dict[str, Any]:
    named, is_other = environment_keys(arguments), not (arguments.as_trained or arguments.env)
    named |= {"opponents": arguments.opponent} if arguments.opponent else {}
    if folder is None and "environment" not in cfg | named:
        raise UsageError("A controller needs an environment. Add --env, --cfg or --against RUN.")
    if is_other and has_own_evaluation(folder, cfg):
        print("This is the environment of evaluation. --as-trained plays that of training.")
    return saved_environment(folder, cfg, named, evaluation=is_other)


def _figures(results: dict[str, Result], limit: Any) -> dict[str, Any]:
    returns, lengths = (
        np.array([getattr(each, name) for each in results.values()])
        for name in ("returns", "lengths")
    )
    costs = {
        name: np.array([by_name(each.costs)[name] for each in results.values()])
        for name in names_of(limit) or [""]
    }
    is_known = not np.isnan(list(costs.values())).any()
    mean_costs = {name: float(each.mean()) for name, each in costs.items()}
    figures = {
        "episodes": returns.shape[1],
        "cut_episodes": (cut := int(sum(each.cut.sum() for each in results.values()))),
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "mean_length": float(lengths.mean()),
        "mean_cost": mean_costs.get("", mean_costs) if is_known else None,
        "info": means(info for each in results.values() for info in each.infos),
    }
    figures |= outcome_figures(list(results.values()))
    if None not in (changes := [each.mean_action_change for each in results.values()]):
        figures["mean_action_change"] = float(np.mean(np.array(changes)))
    # A simulator's own cost is no verdict on the plant's.
    if estimates := {name: each.estimate for name, each in results.items() if each.estimate}:
        figures["estimate"] = min(estimates.values(), key=lambda each: each["low"])
    if is_known and limit is not None and not cut and not _is_fitted(results):
        figures["costs"] = {
            name or "cost": cost_figures(costs[name], most) for name, most in by_name(limit).items()
        }
    by_seed = {name: each.mean_return for name, each in results.items()}
    return figures | ({"seeds": by_seed} if len(results) > 1 else {})


def _lines(results: dict[str, Result], limit: Any) -> list[str]:
    of = _figures(results, limit)
    size = max(abs(of["mean_return"]), of["std_return"])
    style = ".2f" if size >= 1 or not size else ".3g"
    cost = "" if of["mean_cost"] is None else f", cost {in_words(of['mean_cost'], '.2f')}"
    lines = [
        f"Return {of['mean_return']:{style}} ± {of['std_return']:{style}}, "
        f"length {of['mean_length']:.1f}{cost}, over {of['episodes']} episodes"
    ]
    if _is_fitted(results):
        lines.insert(0, "In the fitted simulator, with its fines. This is not the plant's score:")
    lines += outcome_lines(of)
    if "mean_action_change" in of:
        lines.append(f"The action changes by {of['mean_action_change']:.3g} a step, on average.")
    if of["cut_episodes"]:
        unknown = "" if limit is None else ", so nothing is known of the limit"
        lines.append(f"{of['cut_episodes']} were cut short by --max-steps{unknown}.")
    if "seeds" in of:
        lines += [f"  {name}: {score:{style}}" for name, score in of["seeds"].items()]
        lines.append(f"Over the seeds: {with_interval(*_difference(results))}")
    for name, figures in zip(by_name(limit), of.get("costs", {}).values(), strict=False):
        lines += cost_lines(name, figures)
    if limit is not None and of["mean_cost"] is None:
        lines.append("Some steps reported no cost, so nothing is known of the limit.")
    # The last step's cost would pass for the episode's.
    lines += [f"{name}: {x:.4g}" for name, x in of["info"].items() if name != "cost"]
    if "estimate" in of:
        lines += ["", *(["For the seed whose interval reaches lowest:"] if "seeds" in of else [])]
        lines += estimate_lines(of["estimate"])
    return lines


def _is_fitted(results: dict[str, Result]) -> bool:
    return any(each.is_fitted for each in results.values())


def _difference(*sides: dict[str, Result]) -> tuple[float, float | None]:
    """The first side's mean return less the second's, and half of its 95% interval.

    Episodes are paired. A group's interval also counts how its seeds differ.
    """
    tables = [np.array([each.returns for each in side.values()]) for side in sides]
    by_episode = tables[0].mean(axis=0) - sum(table.mean(axis=0) for table in tables[1:])
    by_seed = [table.mean(axis=1) for table in tables if len(table) > 1]
    return float(by_episode.mean()), margin(by_episode, *by_seed)


if __name__ == "__main__":
    raise SystemExit(main())
