"""Configs for tasks with forbidden actions or hidden state, and an export that stands alone.

`python -m benchmarks.hidden` scores the `ppo-errand` runs' ONNX files where our package is absent.
"""

import json
import sys

from agents.config import LinearSchedule
from benchmarks.peers import ROOT, RUNS, python_of, timed

errand_cfg = {
    "environment": "tests.errands:Errand",
    "action_mask": True,
    "memory": "lstm",
    "num_envs": 8,
    "batchsize": 128,
    "adam_actor_alpha": LinearSchedule(2e-3, 0, 100_000),
    "total_steps": 100_000,
}
_POPGYM = {
    "memory": "lstm",
    "hidden_sizes": (64,),
    "total_steps": 122_880,
    "num_envs": 16,
    "rollout": 1024,
    "sequence_length": 64,
    "epochs": 4,
    "batchsize": 256,
    "gamma": 0.95,
    "gae_lambda": 0.8,
    "vest_clip": None,
    "adam_actor_alpha": LinearSchedule(3e-3, 0, 122_880),
    "adam_critic_alpha": LinearSchedule(3e-3, 0, 122_880),
}
repeat_previous_cfg = _POPGYM | {"environment": "popgym:popgym-RepeatPreviousEasy-v0"}
noisy_cartpole_cfg = _POPGYM | {"environment": "popgym:popgym-NoisyPositionOnlyCartPoleEasy-v0"}

_ALONE = """
import importlib.util, json, runpy, sys
import numpy as np, onnxruntime
assert importlib.util.find_spec("agents") is None
env, session = runpy.run_path(sys.argv[1])["Errand"](), onnxruntime.InferenceSession(sys.argv[2])
total = 0.0
for episode in range(100):
    seed = int(np.random.SeedSequence(0, spawn_key=(4, episode)).generate_state(1)[0]) >> 1
    (observation, info), memory, ended = env.reset(seed=seed), np.zeros((1, 128), "f"), False
    while not ended:
        given = {"observation": observation[None], "action_mask": np.float32([info["action_mask"]])}
        scores, memory = session.run(["output", "next_memory"], given | {"memory": memory})
        observation, reward, ended, _, info = env.step(scores.argmax())
        total += reward
print(total / 100)
"""


def main() -> None:
    for result in sorted((RUNS / "scores" / "ppo-errand").glob("seed-*.json")):
        run, task = result.with_suffix(""), ROOT / "tests" / "errands.py"
        out = run / "policy.onnx"
        timed([sys.executable, "-m", "agents.export", run, "--format", "onnx", "--out", out])
        alone = float(timed([python_of("onnx"), "-I", "-c", _ALONE, task, out])[0])
        print(f"{run.name}: {json.loads(result.read_text()):.3f}, and {alone:.3f} as ONNX")


if __name__ == "__main__":
    main()
