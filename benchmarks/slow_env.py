"""An environment whose every step keeps a core busy for a millisecond."""

import time
from typing import Any

from agents.envs.tasks.reaching_dot import ReachingDotEnv


class SlowEnv(ReachingDotEnv):
    def step(self, action: Any) -> Any:
        done = (
            time.thread_time() + 1e-3
        )  # processor time, so that waiting for a core does not count
        while time.thread_time() < done:
            pass
        return super().step(action)
