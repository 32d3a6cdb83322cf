"""Other people's environments, from one command to an export: `python -m benchmarks.real_tasks`."""

import json
import shlex
import shutil

from benchmarks.peers import RUNS, python_of, timed

_VECTOR = """
import sys, gymnasium
from agents import PPOAgent
env = gymnasium.make_vec("CartPole-v1", 16, vectorization_mode="vector_entry_point")
PPOAgent({"environment": env, "total_steps": 100_000}, run_dir=sys.argv[-1]).learn()
"""
_PPO = "-m agents.ppo "
# name: (how it trains, what evaluation is given)
TASKS = {
    "FrozenLake 8x8": (
        _PPO + "--env FrozenLake-v1 --env-arg map_name=8x8 --env-arg is_slippery=False "
        "--set total_steps=200_000",
        "",
    ),
    "LunarLander, continuous, tested in wind": (
        _PPO + "--cfg lunar_lander --env-arg continuous=True --set total_steps=300_000 "
        "--set eval_env_kwargs.enable_wind=True",
        "",
    ),
    "MiniGrid 5x5": (
        _PPO + "--env MiniGrid-Empty-5x5-v0 --wrapper minigrid.wrappers:ImgObsWrapper "
        "--set total_steps=20_000",
        "",
    ),
    "vector CartPole": (f"-c {shlex.quote(_VECTOR)}", "--env CartPole-v1"),
    "EnvPool CartPole": (
        _PPO + "--env envpool:make_gymnasium --env-arg task_id=CartPole-v1 --env-arg num_envs=16 "
        "--set total_steps=100_000",
        "",
    ),
    "highway": (_PPO + "--env highway_env:highway-fast-v0 --set total_steps=1024", ""),
}


def main() -> None:
    python = python_of("tasks")
    print("| task | return | the ONNX export's error | it needs |\n|---|---|---|---|")
    for index, (name, (training, evaluation)) in enumerate(TASKS.items()):
        shutil.rmtree(run := RUNS / "real_tasks" / str(index), ignore_errors=True)
        timed([python, *shlex.split(training), "--run-dir", run])
        command = [python, "-m", "agents.evaluate", run, "--json", *shlex.split(evaluation)]
        score = json.loads(timed(command)[0])["mean_return"]
        out = run / "policy.onnx"
        said = timed([python, "-m", "agents.export", run, "--format", "onnx", "--out", out])[0]
        wrappers = json.loads((run / "policy.onnx.json").read_text())["needs_wrappers"]
        error = said.rpartition(": ")[2].split()[0]
        print(f"| {name} | {score:.2f} | {error} | {', '.join(wrappers)} |", flush=True)


if __name__ == "__main__":
    main()
