"""`python -m agents.evaluate`: the score of a saved policy."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from agents.cli.flags import add_environment_flags, at_least, environment_keys
from agents.config.keys import MOST
from agents.config.sources import load_config
from agents.deploy.description import read_algorithm, read_description
from agents.deploy.folder import find_model
from agents.envs.source import EnvSource
from agents.envs.video import MAX_FPS, Filmed, pace, video_file
from agents.errors import run_command
from agents.experience.evaluation import DEFAULT_MAX_STEPS, play
from agents.saved_policy import load_policy
from agents.seeding import Stream, generator
from agents.training.saved_environment import has_own_evaluation, saved_environment


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.evaluate", description="Score a saved policy.", allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "path", type=Path, metavar="PATH", help="a model folder, or a run folder for its last model"
    )
    add_environment_flags(parser, on_env="default: the run's own, or its eval_environment")
    add("--as-trained", action="store_true", help="ignore eval_environment and eval_env_kwargs")
    add("--cfg", metavar="FILE.py[:name]", help="the training config, if the run needs its code")
    add("--episodes", type=at_least(1, MOST), default=10, metavar="N", help="default: 10")
    add("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
    add("--stochastic", action="store_true", help="act with the noise of training")
    add(
        "--max-steps",
        type=at_least(1),
        metavar="N",
        help=f"cut episodes here (default: their time limit, or else {DEFAULT_MAX_STEPS})",
    )
    add("--video", type=Path, metavar="FILE", help="film the episodes, as .mp4 or .gif")
    add("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _report(arguments))


def _report(arguments: argparse.Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # environments print too
        result = _score(arguments)
    cost = "" if result["mean_cost"] is None else f", cost {result['mean_cost']:.2f}"
    text = (
        f"Return {result['mean_return']:.2f} ± {result['std_return']:.2f}, "
        f"length {result['mean_length']:.1f}{cost}, over {result['episodes']} episodes"
    )
    text += "".join(f"\n{name}: {value:.4g}" for name, value in result["info"].items())
    print(json.dumps(result) if arguments.json else text)


def _score(arguments: argparse.Namespace) -> dict[str, Any]:
    folder = find_model(arguments.path)
    cfg = load_config(arguments.cfg, read_algorithm(folder)) if arguments.cfg else {}
    description = read_description(folder)
    named, is_other = environment_keys(arguments), not (arguments.as_trained or arguments.env)
    keys = saved_environment(folder, cfg, named, evaluation=is_other)
    if is_other and has_own_evaluation(folder, cfg):
        print("This is the run's environment of evaluation. --as-trained plays that of training.")
    policy = load_policy(folder, {**cfg, **keys} if cfg else None)
    rng = generator(arguments.seed, Stream.EXPLORATION) if arguments.stochastic else None
    with _environment(EnvSource.of(keys), arguments.video) as env:
        description.check_spaces(env.observation_space, env.action_space, folder)
        cap = arguments.max_steps or description.max_episode_steps
        totals = play(policy, env, arguments.episodes, arguments.seed, cap, rng)
    mean_return, mean_length, mean_cost = totals.means()
    return {
        "episodes": arguments.episodes,
        "mean_return": mean_return,
        "std_return": float(totals.returns.std()),
        "mean_length": mean_length,
        "mean_cost": mean_cost,
        "info": totals.mean_info(),
    }


@contextlib.contextmanager
def _environment(source: EnvSource, video: Path | None) -> Iterator[gymnasium.Env[Any, Any]]:
    with source.make_for_video() if video else source.make() as env:
        if video is None:
            yield env
            return
        stride, fps = pace(env, MAX_FPS)
        with video_file(video.expanduser(), fps) as take:
            yield Filmed(env, take, stride)
    print(f"Wrote {video}", file=sys.stderr)


if __name__ == "__main__":
    raise SystemExit(main())
