"""An environment whose every step keeps a core busy for a millisecond."""

import time
from typing import Any

from agents.envs.tasks.reaching_dot import ReachingDotEnv


class SlowEnv(ReachingDotEnv):
    def step(self, action: Any) -> Any:
        # Processor time, so that waiting for a core does not count.
        done = time.thread_time() + 1e-3
        while time.thread_time() < done:
            pass
        return super().step(action)
