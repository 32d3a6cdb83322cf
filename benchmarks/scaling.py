"""What ten times the work costs: `python -m benchmarks.scaling`, on an idle machine."""

from benchmarks.peers import contend
from benchmarks.speed import plain

_BASE = {"num_envs": 8, "rollout": 1024, "total_steps": 102_400, "model_save_interval": None}
_CHANGES = {
    "as it is": {},
    "10x the rollout": {"rollout": 10_240},
    "10x the rollout and environments": {"rollout": 10_240, "num_envs": 80},
    "10x the steps": {"total_steps": 1_024_000},
}


def main() -> None:
    print("| environment | work | ms an iteration | start-up, s | peak MB |\n|---|---|---|---|---|")
    for environment in ("agents/CartPole-v1", "CartPole-v1"):
        for name, change in _CHANGES.items():
            keys = plain("ppo", _BASE | change | {"environment": environment})
            found = contend("ours", "ppo", keys)
            each = 1000 * keys["rollout"] / found["steps_per_second"]
            cells = f"{each:.1f} | {found['first_update']:.1f} | {found['megabytes']:.0f}"
            print(f"| `{environment}` | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
