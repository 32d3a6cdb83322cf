"""Run folders that are written by hand, for the tools that only read them."""

import csv
import json

COLUMNS = ["step", "iteration", "episodes", "episode_return", "episode_length", "episode_cost"]
COLUMNS += ["steps_per_second", "wall_seconds", "kl"]


def write_run(folder, returns, costs=None, ended=None, **keys):
    """A row for each return: 100 steps, 2 seconds and one episode, unless `ended` says."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"format_version": 1, "algorithm": "ppo", "environment": "Task-v0", "seed": 0}
    config |= {"total_steps": 100 * len(returns), "gamma": 0.99, **keys}
    (folder / "config.json").write_text(json.dumps(config, default=repr))
    names = list(costs[0]) if costs and isinstance(costs[0], dict) else []
    rows, episodes = [COLUMNS + [f"episode_cost/{name}" for name in names]], 0
    for index, value in enumerate(returns):
        episodes += ended[index] if ended else value is not None
        cost, count = None if costs is None else costs[index], index + 1
        named, cost = [cost[name] for name in names], None if names else cost
        rows.append(
            [100 * count, count, episodes, value, 10, cost, 50.0, 2.0 * count, 0.0125, *named]
        )
    with (folder / ".progress").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / ".progress").replace(folder / "progress.csv")
    return folder


def write_group(folder, scores, **keys):
    for seed, score in enumerate(scores):
        write_run(folder / f"seed-{seed}", [0, score], seed=seed, **keys)
