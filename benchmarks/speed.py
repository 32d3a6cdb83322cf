"""Speed against the peers: `python -m benchmarks.speed [PATTERN...]`, on an idle machine."""

import argparse
import fnmatch
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agents
from agents.config import LinearSchedule
from agents.config.sources import load_config
from agents.config.stored import record, restore_keys
from agents.migrations.defaults import earlier_defaults
from benchmarks.peers import RUNS, contend, timed

Figures = dict[str, float]


def plain(algorithm: str, cfg: dict[str, Any]) -> dict[str, Any]:
    """Every key as JSON. Those not given have plain values, which the peers can take too."""
    keys = restore_keys(earlier_defaults(algorithm)) | cfg
    return record(agents.agent_class(algorithm).Config.from_dict(keys))


@dataclass(frozen=True)
class Race:
    """Ours and its peers on the same work. Slower libraries run fewer of the same iterations."""

    name: str
    algorithm: str
    cfg: dict[str, Any]
    peers: tuple[str, ...]
    peer_steps: int
    venv: str | None = None  # ours, if it needs heavy packages

    def contenders(self) -> dict[str, Callable[[], Figures]]:
        keys = plain(self.algorithm, self.cfg)
        shorter = keys | {"total_steps": self.peer_steps}

        def peer(name: str) -> Callable[[], Figures]:
            if name == "1 worker":
                return lambda: contend("ours", self.algorithm, shorter | {"workers": 1})
            if name == "separate copies":
                return lambda: contend("ours", self.algorithm, shorter | _SEPARATE)
            library, _, way = name.partition(", ")
            options = {"subprocesses": way == "subprocesses", "threads": int(way == "1 thread")}
            options["shared"] = True
            return lambda: contend(library, self.algorithm, shorter, **options)

        ours = {"ours": lambda: contend("ours", self.algorithm, keys, venv=self.venv)}
        return ours | {name: peer(name) for name in self.peers}


def _cartpole(envs: int, each: int, epochs: int, batchsize: int, steps: int) -> Race:
    cfg = {"environment": "agents/CartPole-v1", "num_envs": envs, "rollout": envs * each}
    cfg |= {"epochs": epochs, "batchsize": batchsize, "total_steps": steps}
    return Race(f"cartpole-{envs}x{each}", "ppo", cfg, ("rejax",), steps)


_ROBOT = {"environment": "HalfCheetah-v5", "rollout": 2048, "total_steps": 24 * 2048}
_PPO = _ROBOT | {"epochs": 10}
_TRPO = _ROBOT | {"cg_iters": 15, "cg_damping": 0.1, "critic_epochs": 10, "batchsize": 128}
_SPREAD = {"num_envs": 8, "workers": 2, "total_steps": 40 * 2048}
_DDPG = {"environment": "HalfCheetah-v5", "noise": "gaussian", "noise_sigma": 0.1}
_DDPG |= {"warmup_steps": 300, "eval_interval": None, "total_steps": 2300}
_SAC = {"environment": "HalfCheetah-v5", "warmup_steps": 300, "eval_interval": None}
_SAC_SMALL = _SAC | {"hidden_sizes": (128, 128), "batchsize": 128, "total_steps": 4300}
# The peers have neither double nor dueling.
_DQN: dict[str, Any] = {
    "environment": "CartPole-v1",
    "double": False,
    "dueling": False,
    "eval_interval": None,
}
_DQN |= {"transitions_per_step": 2, "n_step": 5, "adam_critic_alpha": LinearSchedule(1e-3, 0)}
_DQN |= {"exploration_rate": LinearSchedule(1.0, 0.02, fraction=0.2)}
_SLOW = {"environment": "benchmarks.slow_env:SlowEnv", "num_envs": 2, "workers": 2}
_SEPARATE: dict[str, Any] = {"environment": "CartPole-v1", "env_kwargs": {}}
_VECTOR: dict[str, Any] = {"environment": "gymnasium:make_vec", "num_envs": 16}
_VECTOR["env_kwargs"] = {
    "id": "CartPole-v1",
    "num_envs": 16,
    "vectorization_mode": "vector_entry_point",
}
_LARGE_BATCHES = {"rollout": 2048, "epochs": 4, "batchsize": 512, "total_steps": 400_000}
_PONG = load_config("atari", "ppo") | {"environment": "ALE/Pong-v5", "total_steps": 8 * 1024}
del _PONG["reward_transform"]  # Pong's rewards are ±1 already
# sb3-contrib's own defaults for the epochs and the batch.
_CONTRIB = {"num_envs": 8, "rollout": 1024, "epochs": 10}
_TAXI = _CONTRIB | {"environment": "Taxi-v4", "action_mask": True, "batchsize": 64}
_MEMORY = _CONTRIB | {"environment": "CartPole-v1", "memory": "lstm", "batchsize": 128}
RACES = [
    Race("ppo-1-env", "ppo", _PPO, ("SBX", "RLtools"), 5 * 2048),
    Race("ppo-8-envs", "ppo", _PPO | _SPREAD, ("SBX", "SBX, subprocesses"), 8 * 2048),
    Race("trpo-1-env", "trpo", _TRPO, ("SB3", "SB3, 1 thread"), 5 * 2048),
    Race("trpo-8-envs", "trpo", _TRPO | _SPREAD, ("SB3", "SB3, subprocesses"), 8 * 2048),
    Race("ddpg", "ddpg", _DDPG, ("SBX", "SB3"), 1200),
    Race("sac", "sac", _SAC | {"total_steps": 1500}, ("SBX", "SB3"), 1000),
    Race("sac-small", "sac", _SAC_SMALL, ("SBX", "SB3, 1 thread"), 1500),
    Race("dqn", "dqn", _DQN | {"total_steps": 20_000}, ("SBX", "SB3, 1 thread"), 8000),
    _cartpole(8, 256, 10, 64, 150_000),
    _cartpole(4, 128, 4, 128, 300_000),
    _cartpole(64, 32, 4, 512, 500_000),
    Race("vector-16x64", "ppo", _VECTOR | {"total_steps": 200_000}, ("separate copies",), 100_000),
    Race("vector-16x128", "ppo", _VECTOR | _LARGE_BATCHES, ("separate copies",), 150_000),
    Race("pong", "ppo", _PONG, ("SB3",), 8 * 1024, venv="tasks"),
    Race("masks", "ppo", _TAXI | {"total_steps": 40 * 1024}, ("SB3", "SB3, 1 thread"), 6 * 1024),
    Race("memory", "ppo", _MEMORY | {"total_steps": 40 * 1024}, ("SB3", "SB3, 1 thread"), 5 * 1024),
    Race("slow-env", "ppo", _SLOW | {"total_steps": 8 * 1024}, ("1 worker",), 6 * 1024),
]


def whole(*flags: str, command: Sequence[Any] = (sys.executable, "-m", "agents.ppo")) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return timed([*command, *flags, "--cfg", "reaching_dot", "--run-dir", folder])[1]


def main_job() -> dict[str, Callable[[], Figures]]:
    """Whole commands, with import and compile."""
    keys = plain("ppo", load_config("reaching_dot", "ppo"))
    return {"ours": whole, "SB3": lambda: contend("SB3", "ppo", keys, normalize=True, threads=1)}


def many_runs() -> dict[str, Callable[[], Figures]]:
    """The sweep stops no trial early, and confirms its winner on one more seed."""
    sweep = [Path(sys.executable).with_name("agents-sweep"), "ppo", "--no-pruning"]
    sweep += ["--space=benchmarks/rates_and_clips.py", "--seeds=0", "--fresh-seeds=1"]
    return {
        "ours": whole,
        "8 seeds": lambda: whole("--seeds=0-7"),
        "12 trials": lambda: whole("--trials=12", command=sweep),
    }


def start_up() -> dict[str, Callable[[], Figures]]:
    keys = plain("ppo", load_config("reaching_dot", "ppo") | {"total_steps": 3 * 1024})
    # The import alone is timed, without the interpreter's exit.
    bare = [sys.executable, "-c", "import os, tensorflow; os._exit(0)"]
    return {
        "ours": lambda: {"seconds": contend("ours", "ppo", keys)["first_update"]},
        "import tensorflow": lambda: {"seconds": timed(bare)[1]["seconds"]},
    }


def alternate(contenders: dict[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """Each one's medians. `ratio` is how many times as fast ours was in the same round."""
    results = []
    for _ in range(rounds):
        results.append(result := {name: run() for name, run in contenders.items()})
        is_steady = "steps_per_second" in result["ours"]
        speeds = {
            name: of["steps_per_second"] if is_steady else 1 / of["seconds"]
            for name, of in result.items()
        }
        for name, figures in result.items():
            figures["ratio"] = speeds["ours"] / speeds[name]
        # Of a peer's ways to run, only the fastest goes on.
        fastest = {name.partition(",")[0]: name for name in sorted(speeds, key=speeds.__getitem__)}
        contenders = {name: run for name, run in contenders.items() if name in fastest.values()}
        print({name: round(x["ratio"], 2) for name, x in result.items()}, file=sys.stderr)
    return {
        name: {x: statistics.median(each[name][x] for each in results) for x in results[0][name]}
        for name in contenders
    }


def table(results: dict[str, dict[str, Figures]]) -> str:
    columns = {
        "steps_per_second": ("steps/s", ",.0f"),
        "seconds": ("whole, s", ".1f"),
        "ratio": ("ours is", ".2f"),
        "first_update": ("start-up, s", ".1f"),
        "megabytes": ("peak MB", ",.0f"),
        "collecting": ("collecting", ".0%"),
        "update": ("update", ".0%"),
        "saving": ("saving", ".1%"),
        "logging": ("logging", ".1%"),
    }
    rows = [["work", "library", *(title for title, _ in columns.values())]]
    rows.append(["---"] * len(rows[0]))
    for work, libraries in results.items():
        for library, of in libraries.items():
            cells = [format(of[k], style) if k in of else "" for k, (_, style) in columns.items()]
            rows.append([work, library, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as main-job or 'ppo-*'")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="*", default=[], help="peers to leave out, such as SB3")
    arguments = parser.parse_args()
    works = {"main-job": main_job, "start-up": start_up, "many-runs": many_runs}
    works |= {race.name: race.contenders for race in RACES}
    results = {}
    (RUNS / "speed").mkdir(parents=True, exist_ok=True)
    for name, contenders in works.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns):
            print(name, file=sys.stderr)
            chosen = {k: x for k, x in contenders().items() if k not in arguments.without}
            results[name] = alternate(chosen, arguments.rounds)
            (RUNS / "speed" / f"{name}.json").write_text(json.dumps(results[name], indent=2))
    print(table(results))


if __name__ == "__main__":
    main()
