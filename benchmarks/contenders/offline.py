"""d3rlpy's IQL or discrete CQL on one of our logs, for a given time. Runs in d3rlpy's venv."""

import json
import sys
import time
from typing import Any

import d3rlpy
import numpy as np
from d3rlpy import preprocessing

from benchmarks.logs.operators import LOGS


def main(work: dict[str, Any]) -> None:
    """It gets the frames that our policy gets, and standardised readings and rewards."""
    began, frames = time.perf_counter(), work["frames"]
    table, env = np.loadtxt(work["log"], delimiter=",", skiprows=1), LOGS[work["name"]].make()
    rows, is_last = np.arange(len(table)), np.append(np.diff(table[:, 0]) > 0, True)
    first = np.maximum.accumulate(np.where(np.roll(is_last, 1), rows, 0))
    seen = np.hstack([table[np.maximum(rows - lag, first), 1:-3] for lag in range(frames)])
    scalers = {
        "observation_scaler": preprocessing.StandardObservationScaler(),
        "reward_scaler": preprocessing.StandardRewardScaler(),
    }
    if work["discrete"]:
        actions = table[:, -3].astype(int)
        config = d3rlpy.algos.DiscreteCQLConfig(
            learning_rate=3e-4, batch_size=128, target_update_interval=250, **scalers
        )
    else:
        actions = table[:, -3:-2].astype(np.float32)
        config = d3rlpy.algos.IQLConfig(action_scaler=preprocessing.MinMaxActionScaler(), **scalers)
    ends = np.zeros(len(table)), is_last
    dataset = d3rlpy.dataset.MDPDataset(np.float32(seen), actions, table[:, -2], *ends)
    d3rlpy.seed(0)
    learner, updates = config.create(), 0
    silent = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    for _ in learner.fitter(dataset, 10**8, n_steps_per_epoch=250, **silent):
        updates += 250
        if time.perf_counter() - began > work["seconds"]:
            break

    total = 0.0
    for seed in work["seeds"]:
        latest, ended = [env.reset(seed=seed)[0]] * frames, False
        while not ended:
            now, reward, *over, _ = env.step(learner.predict(np.concatenate(latest)[None])[0])
            latest, total, ended = [now, *latest[:-1]], total + float(reward), any(over)
    print(json.dumps({"return": total / len(work["seeds"]), "updates": updates}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
