from agents.config.stored import record_keys
from agents.jobs.job import Outcome
from tests.results.stand_ins import write_run


class Trainer:
    """Takes the place of a job's process. `behave(keys, write, stop)` may give an `Outcome`."""

    def __init__(self):
        self.jobs = []
        self.behave = lambda keys, write, stop: write(keys["seed"])

    def __call__(self, job, stop):
        self.jobs.append(job)
        keys = job.load()[1] | job.overrides

        def write(score, cost=None, share=1.0):
            rows = int(keys["total_steps"] * share) // 100
            write_run(job.folder, [score] * rows, [cost] * rows, **record_keys(keys))
            (job.folder / "checkpoint").mkdir(exist_ok=True)
            (job.folder / "checkpoint" / f"{100 * rows}.npz").touch()

        return self.behave(keys, write, stop) or Outcome()
