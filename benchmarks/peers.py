"""The libraries that we compare with, each family in a venv of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RUNS = ROOT / "benchmarks" / "runs"

# One pip call a list. PyTorch goes first, so that nothing else chooses its build.
_INSTALLS = {
    "peers": [
        ["torch==2.13.0"],
        ["stable-baselines3==2.9.*", "sb3-contrib==2.9.*", "sbx-rl==0.28.*", "gymnasium[mujoco]"],
        ["ale-py", "opencv-python-headless", "popgym", "supersuit", "mpe2==1.2.*"],
        ["h5py"],  # for our own scoring of their policies
    ],
    # Ours, with packages that are too heavy for the tests.
    "tasks": [
        ["-e", f"{ROOT}[atari,export]"],
        ["gymnasium[box2d]", "minigrid", "highway-env", "envpool", "popgym"],
    ],
    "suite": [
        ["-e", f"{ROOT}[mujoco]", "box2d", "popgym"],
        ["gym-electric-motor==3.0.*", "pcgym==0.1.*", "mpe2==1.2.*"],
    ],
    "robotics": [["-e", str(ROOT), "gymnasium-robotics", "mujoco==3.3.*"]],
    "onnx": [["onnxruntime", "gymnasium"]],
    "rejax": [["rejax==0.1.3", "gymnax==0.0.9"]],
    "d3rlpy": [["torch==2.13.0"], ["d3rlpy==2.8.*"]],
    "rltools": [["rltools[mkl]==2.2.1", "gymnasium[mujoco]"]],
}
# library: (its venv, its module in benchmarks/contenders)
_CONTENDERS = {"SB3": ("peers", "sb3"), "SBX": ("peers", "sb3"), "rejax": ("rejax", "jax_ppo")}
_CONTENDERS["RLtools"] = ("rltools", "cpp_ppo")


def python_of(name: str) -> Path:
    """The interpreter of one of those venvs, which is built on first use."""
    folder = ROOT / "benchmarks" / ".venvs" / name
    python, complete = folder / "bin" / "python", folder / "complete"
    if not complete.exists():
        print(f"Building {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        for packages in _INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
        complete.touch()
    return python


def contend(library: str, algorithm: str, keys: dict[str, Any], **options: Any) -> dict[str, Any]:
    """Train in a fresh process with our config keys, and give what that process measured."""
    home, module = _CONTENDERS.get(library, (None, "ours"))
    home = home or options.get("venv")
    python = python_of(home) if home else sys.executable
    work = {"library": library, "algorithm": algorithm, "keys": keys, "began": time.time()}
    command = [python, "-m", f"benchmarks.contenders.{module}", json.dumps(work | options)]
    output, usage = timed(command)
    return usage | json.loads(output.splitlines()[-1])


def timed(command: Sequence[Any]) -> tuple[str, dict[str, float]]:
    """A command's output, its wall time, and the peak memory of it or of this process."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
        return output.read(), {"seconds": seconds, "megabytes": usage.ru_maxrss / 1024}
