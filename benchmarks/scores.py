"""The score suite: `python -m benchmarks.scores [PATTERN...]`. Stop it, and run it again to go on.

Each entry trains a preset by the command line on seeds 0 and up, and evaluates the last policy.
"""

import argparse
import fnmatch
import json
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import agents
from agents.config.sources import load_config
from agents.config.stored import record
from agents.runs.run_folder import saved_checkpoints
from agents.training.inspection import inspect_run
from benchmarks.peers import RUNS, contend, python_of, timed


@dataclass(frozen=True)
class Entry:
    algorithm: str
    preset: str
    target: float | None  # for each seed; on the robots, for the mean
    episodes: int = 100
    seeds: int = 3
    overrides: dict[str, Any] = field(default_factory=dict)
    library: str = "ours"
    suffix: str = ""
    venv: str | None = None  # for an environment that needs heavy packages
    figure: str | None = None  # of `info`, in place of the return

    @property
    def name(self) -> str:
        peer = "" if self.library == "ours" else f"-{self.library}"
        task = self.preset.rpartition(":")[2]
        return f"{self.algorithm}-{Path(task).stem}{peer}{self.suffix}"


_SHORT = {"total_steps": 100_000, "eval_interval": None}
_PLAIN = {"hindsight": False}
SUITE = [
    Entry("ppo", "reaching_dot", 94, episodes=200, seeds=5),
    *(Entry(name, "reaching_dot", 94, episodes=200) for name in ("trpo", "ddpg", "td3")),
    *(Entry(name, "cartpole", 475) for name in ("ppo", "trpo")),
    *(Entry(name, "pendulum", -200) for name in ("ppo", "trpo", "ddpg", "td3")),
    *(Entry(name, "mountain_car", None) for name in ("ppo", "trpo", "td3")),
    Entry("ddpg", "mountain_car", 90),
    Entry("ppo", "benchmarks/pixels.py", None, episodes=200),
    Entry("ppo", "taxi", 7.5, episodes=1000),
    Entry("ppo", "blind_cartpole", 490),
    Entry("ppo", "blind_cartpole", None, overrides={"memory": None}, suffix="-forgetful"),
    Entry("ppo", "benchmarks/hidden.py:errand", 1.5),
    *(
        Entry("ppo", f"benchmarks/hidden.py:{task}", None, library=library, venv="tasks")
        for task in ("repeat_previous", "noisy_cartpole")
        for library in ("ours", "SB3")
    ),
    Entry("ppo", "lunar_lander", 240, venv="tasks"),
    Entry("ppo", "half_cheetah", 1443, episodes=20),
    Entry("ppo", "hopper", 2383, episodes=20),
    Entry("ppo", "walker2d", 2288, episodes=20),
    Entry("trpo", "half_cheetah", 1803, episodes=20),
    Entry("trpo", "hopper", 2046, episodes=20),
    Entry("trpo", "walker2d", 3827, episodes=20),
    *(
        Entry(name, robot, None, episodes=20)
        for name in ("ddpg", "td3")
        for robot in ("hopper", "walker2d")
    ),
    *(Entry(name, "hopper", None, episodes=20, library="SBX") for name in ("ddpg", "td3")),
    *(Entry(name, "half_cheetah", None, episodes=20, overrides=_SHORT) for name in ("ddpg", "td3")),
    Entry("sac", "reaching_dot", 94, episodes=200),
    Entry("sac", "pendulum", -160),
    Entry("sac", "mountain_car", 90),
    Entry("sac", "half_cheetah", 7700, episodes=20),
    Entry("sac", "hopper", 1800, episodes=20),
    Entry("sac", "walker2d", 2300, episodes=20),
    Entry("sac", "fetch_reach", 0.95, venv="robotics", figure="is_success"),
    Entry("dqn", "cartpole", 475),
    Entry("dqn", "acrobot", -85),
    Entry("dqn", "mountain_car", -115),
    Entry("dqn", "lunar_lander", 154, venv="tasks"),
    Entry("dqn", "taxi", 7.5, episodes=1000),
    Entry("dqn", "bit_flip", 0.95, figure="is_success"),
    Entry("dqn", "bit_flip", None, overrides=_PLAIN, suffix="-plain", figure="is_success"),
]


def resolved(algorithm: str, cfg: dict[str, Any]) -> dict[str, Any]:
    """Every key of a config as JSON, with the defaults that follow from its task."""
    kind = agents.agent_class(algorithm)
    return record(inspect_run(kind, kind.Config.from_dict(cfg), cfg).config)


def score(entry: Entry, seed: int) -> float:
    folder = RUNS / "scores" / entry.name / f"seed-{seed}"
    result = folder.with_suffix(".json")
    if not result.exists():
        print(f"{entry.name}, seed {seed}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        found = _ours(entry, seed, folder) if entry.library == "ours" else _peers(entry, seed)
        result.write_text(json.dumps(found))
    return json.loads(result.read_text())


def train(
    algorithm: str,
    preset: str,
    overrides: dict[str, Any],
    seed: int,
    folder: Path,
    python: Any = sys.executable,
) -> None:
    """By the command line, going on from a checkpoint if the folder has one."""
    place = "--resume" if saved_checkpoints(folder) else "--run-dir"
    command = [python, "-m", f"agents.{algorithm}", "--cfg", preset]
    changes = [f"--set={name}={value}" for name, value in overrides.items()]
    timed([*command, *changes, f"--seed={seed}", "--quiet", place, folder])


def _ours(entry: Entry, seed: int, folder: Path) -> float:
    python = python_of(entry.venv) if entry.venv else sys.executable
    train(entry.algorithm, entry.preset, entry.overrides, seed, folder, python)
    evaluate = [python, "-m", "agents.evaluate", folder, "--json"]
    report = json.loads(timed([*evaluate, f"--episodes={entry.episodes}"])[0])
    return report["info"][entry.figure] if entry.figure else report["mean_return"]


def _peers(entry: Entry, seed: int) -> float:
    cfg = load_config(entry.preset, entry.algorithm) | entry.overrides | {"seed": seed}
    keys = resolved(entry.algorithm, cfg)
    options = {"episodes": entry.episodes, "normalize": keys["normalize_observations"]}
    options["threads"] = int(bool(keys.get("memory")))  # its LSTM is quicker on one
    return contend(entry.library, entry.algorithm, keys, **options)["score"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'ppo-*'")
    patterns = parser.parse_args().patterns
    rows = ["| entry | each seed | mean | target |", "|---|---|---|---|"]
    for entry in SUITE:
        if any(fnmatch.fnmatch(entry.name, pattern) for pattern in patterns):
            scores = [score(entry, seed) for seed in range(entry.seeds)]
            each = ", ".join(f"{value:.5g}" for value in scores)
            mean = statistics.mean(scores)
            rows.append(f"| {entry.name} | {each} | {mean:.5g} | {entry.target or ''} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
