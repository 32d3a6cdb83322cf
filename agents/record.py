"""`python -m agents.record`: episodes of a controller or a saved policy, as demonstrations."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.cli.flags import add_environment_flags, at_least, environment_keys
from agents.collect.evaluation import LONGEST
from agents.config.environment import names_code
from agents.config.keys import MOST
from agents.deploy.folder import find_model
from agents.envs.lookup import resolve
from agents.envs.source import EnvSource
from agents.errors import UsageError, run_command
from agents.imitation.npz import write_recording
from agents.imitation.recording import record_episodes
from agents.runs.recall import saved_environment
from agents.saved_policy import config_for
from agents.scoring import Player
from agents.system.seeding import Stream, derive_seed, generator


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.record",
        description="Write demonstrations for the key `demonstrations`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a controller's module:callable, or a run or model folder")
    add("--out", type=Path, required=True, metavar="FILE.npz", help="the file to write")
    add_environment_flags(parser, on_env="default: the run's own")
    add("--cfg", metavar="FILE.py[:name]", help="a config that describes the environment")
    add("--episodes", type=at_least(1, MOST), default=20, metavar="N", help="default: 20")
    add("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
    add("--stochastic", action="store_true", help="a policy acts with the noise of its training")
    add("--max-steps", type=at_least(1), metavar="N", help="cut episodes here")
    add("--force", action="store_true", help="replace a file that is there")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _record(arguments))


def _record(arguments: argparse.Namespace) -> None:
    out = _destination(arguments)
    folder = None if names_code(arguments.source) else find_model(arguments.source)
    cfg, named = config_for(folder, arguments.cfg), environment_keys(arguments)
    if folder is None and "environment" not in cfg | named:
        raise UsageError("A controller needs an environment. Add --env or --cfg.")
    player = Player.of(folder or resolve(arguments.source), cfg or None)
    place = EnvSource.of(saved_environment(folder, cfg, named))
    place = replace(place, action_mask=place.action_mask or player.action_mask)
    seeds = [derive_seed(arguments.seed, Stream.RESET, x) for x in range(arguments.episodes)]
    with place.make() as env:
        player.check_fits(env, place, bool(arguments.wrapper))
        act = player.act
        if arguments.stochastic:
            if not isinstance(act, Policy):
                raise UsageError("A controller has no noise of training. Leave out --stochastic.")
            act = _Noisy(act, generator(arguments.seed, Stream.EXPLORATION))
        cap = arguments.max_steps or player.max_episode_steps
        controller = Controller(act, env.action_space)
        recording = record_episodes(controller, place, env, seeds, cap or LONGEST, is_whole=not cap)
    try:
        write_recording(out, recording)
    except OSError as error:
        raise UsageError(f"{out} cannot be written ({error.strerror}). Choose another.") from None
    rewards = recording["rewards"]
    cut = f" of up to {arguments.max_steps:,} steps" if arguments.max_steps else ""
    print(
        f"Wrote {out}: {arguments.episodes} episodes{cut}, {len(rewards):,} steps, and a mean "
        f"return of {rewards.sum() / arguments.episodes:.4g}"
    )


def _destination(arguments: argparse.Namespace) -> Path:
    out = arguments.out.expanduser()
    if out.suffix != ".npz":
        raise UsageError(f"--out takes a file that ends in .npz, not {out}.")
    if not out.parent.is_dir():
        raise UsageError(f"The folder {out.parent} does not exist. Make it, or choose another.")
    if out.exists() and not arguments.force:
        raise UsageError(f"{out} is there already. Choose another name, or pass --force.")
    return out


class _Noisy:
    def __init__(self, policy: Policy, rng: np.random.Generator) -> None:
        self._policy, self._rng, self.reset = policy, rng, policy.reset

    def __call__(self, observation: object, mask: object = None) -> object:
        return self._policy.sample(observation, self._rng, mask)


if __name__ == "__main__":
    raise SystemExit(main())
