"""Starting from demonstrations: `python -m benchmarks.demonstrations [lander|cheetah|ledge]...`.

`lander` needs `gymnasium[box2d]`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

import agents
from agents import record
from agents.config.sources import load_config
from benchmarks.ledge import Ledge, creep
from benchmarks.peers import RUNS

SEEDS = (0, 1, 2)
HALF_TRAINED, TEACHER_SEED = 2600, 100  # PPO's preset ends at about 5300


def train(algorithm: str, cfg: dict[str, Any], seed: int, until: float = np.inf) -> tuple[Any, ...]:
    """The agent, its history, and the steps and returns of its evaluations, the clone's first."""

    def stop(epoch: int, logs: dict[str, Any]) -> None:
        agent.stop_training = (logs.get("eval_return") or -np.inf) >= until

    with agents.agent_class(algorithm)(cfg | {"log_dir": None}, seed, quiet=True) as agent:
        history = agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=stop)).history
    pairs = [(0, agent.demonstration_scores.get("clone"))]
    pairs += zip(history["step"], history["eval_return"], strict=True)
    return agent, history, *np.transpose([pair for pair in pairs if pair[1] is not None])


def heuristic(observation: np.ndarray) -> int:
    from gymnasium.envs.box2d import lunar_lander

    discrete: Any = SimpleNamespace(unwrapped=SimpleNamespace(continuous=False))
    return lunar_lander.heuristic(discrete, observation)


def lander(seeds: tuple[int, ...] = SEEDS) -> Iterator[str]:
    cfg = load_config("lunar_lander", "ppo") | {"demonstrations": heuristic, "total_steps": 400_000}
    for seed in seeds:
        agent, _, _, returns = train(
            "ppo", cfg | {"eval_interval": 25_000, "eval_episodes": 50}, seed
        )
        of = agent.demonstration_scores
        yield (
            f"lander, seed {seed}: heuristic {of['source']:.0f}, clone {of['clone']:.0f}, "
            f"lowest after it {returns[1:].min():.0f}, last {of['trained']:.0f}"
        )


def cheetah_demonstrations() -> tuple[Path, float]:
    """20 episodes of PPO's first policy to pass `HALF_TRAINED`, and their mean return."""
    file = RUNS / "demonstrations" / "half_cheetah.npz"
    if not file.exists():
        cfg = load_config("half_cheetah", "ppo") | {"eval_interval": 10_000, "eval_episodes": 3}
        folder = train("ppo", cfg, TEACHER_SEED, HALF_TRAINED)[0].save_model(file.parent)
        record.main([str(folder), "--episodes=20", f"--out={file}"])
    return file, float(np.load(file)["rewards"].sum() / 20)


def cheetah(
    seeds: tuple[int, ...] = SEEDS, algorithms: Any = ("ppo", "sac"), alone: bool = True
) -> Iterator[str]:
    file, score = cheetah_demonstrations()
    # The preset's first log-std would replace the clone's.
    ppo: Any = {"eval_interval": 10_000}, {"total_steps": 100_000, "log_std_init": None}
    sac = {"eval_interval": 2000}, {"total_steps": 60_000}
    for algorithm in algorithms:
        common, own = ppo if algorithm == "ppo" else sac
        cfg = load_config("half_cheetah", algorithm) | common | {"eval_episodes": 5}
        for seed in seeds:
            *_, steps, returns = train(algorithm, cfg | own | {"demonstrations": file}, seed)
            line = (
                f"cheetah, {algorithm}, seed {seed}: source {score:.0f}, clone {returns[0]:.0f}, "
                f"reached at {min(steps[returns >= score], default=np.inf):,.0f}, lowest "
                f"{returns.min():.0f}, last {returns[-1]:.0f} at {steps[-1]:,.0f}"
            )
            if alone:
                *_, steps, returns = train(algorithm, cfg, seed, score)
                line += f"; alone, {returns[-1]:.0f} at {steps[-1]:,.0f}"
            yield line


def ledge(seeds: tuple[int, ...] = SEEDS, alone: bool = True) -> Iterator[str]:
    """On each agent's defaults."""
    for algorithm, steps in (("ppo", 100_000), ("dqn", 40_000)):
        cfg = {"environment": Ledge, "total_steps": steps, "eval_interval": steps // 10}
        for seed in seeds:
            of = train(algorithm, cfg | {"demonstrations": creep}, seed)[0].demonstration_scores
            line = f"ledge, {algorithm}, seed {seed}: rule {of['source']:.3f}, "
            line += f"clone {of['clone']:.3f}, last {of['trained']:.3f}"
            if alone:
                found = any(train(algorithm, cfg, seed)[1]["episode_return"])
                line += f"; alone, it {'found' if found else 'never found'} the end"
            yield line


if __name__ == "__main__":
    tasks: dict[str, Any] = {"lander": lander, "cheetah": cheetah, "ledge": ledge}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(tasks))
    for name in parser.parse_args().tasks:
        for text in tasks[name]():
            print(text, flush=True)
