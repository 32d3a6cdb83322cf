"""The host loop for whole rollouts of plain copies, which spends less on each step.

What `HostLoop.steps` checks, casts and notes at every step is here done once, where it can be.
"""

import math
from typing import Any

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.collect.host_loop import HostLoop
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Rollout, Transitions
from agents.envs.checked import FAULTS, EnvFailed, cost_in, five_values
from agents.envs.info import finite_number, numbers_in
from agents.envs.resumable import ResumableCopies

_NUMBERS = {float, int, np.float64, np.float32}


def is_plain(setup: EnvSetup) -> bool:
    layout, has_extras = setup.task.observations, setup.source.info_aggregates or setup.info_extras
    is_one_part = len(layout.shapes) == 1 and layout.frame_stack == 1 and not layout.previous_action
    return is_one_part and not (
        setup.is_batch or setup.seating or setup.task.is_masked or has_extras
    )


class PlainLoop(HostLoop):
    batch: ResumableCopies

    def rollout(self, behaviour: Behaviour, noises: np.ndarray, max_length: int) -> Rollout:
        """What `steps` gives for noise `[T, N, width]`, joined."""
        batch, (steps, count, _), start = self.batch, noises.shape, self._time
        task, layout, copies = batch.task, batch.task.observations, batch.copies
        (after,), (first,) = layout.allocate(steps, count), batch.observation
        ends, cuts = np.zeros((2, steps, count), bool)
        costs = np.full((steps, count, *[len(task.cost_names)] * bool(task.cost_names)), np.nan)
        actions, sent, rewards, carries, infos = (list[Any]() for _ in range(5))
        restarts, noted = [], [0] * count

        def note(row: int) -> None:
            taken = np.array([x[row] for x in sent[noted[row] :]], np.float32)
            copies[row].note_steps(taken, rewards[noted[row] * count + row :: count])
            noted[row] = len(actions)

        act, to_env, vdot = behaviour.quick(first), task.actions.to_env, np.vdot
        stepping = [(row, copy.env.step) for row, copy in enumerate(copies)]
        shape, dtype = layout.as_it_is
        seen, last, over = first, list[Any]([None] * count), False
        deadline = int(self._began.min()) + max_length - start
        time, row = 0, None
        try:
            for time, (noise, out) in enumerate(zip(noises, after, strict=True)):
                row = None
                if act:
                    action = applied = act(seen, noise)
                else:
                    carries.append(held := self._carried)
                    action, applied, self._carried = behaviour.act((seen,), None, held, noise)
                actions.append(action)
                sent.append(applied)
                members = to_env(applied)
                for row, step in stepping:
                    result = step(members[row])
                    if len(result) != 5 or type(result[4]) is not dict:
                        result = five_values(result)
                    found, reward, terminated, truncated, info = last[row] = result
                    rewards.append(
                        reward if type(reward) in _NUMBERS else finite_number("reward", reward)
                    )
                    if type(found) is np.ndarray and found.shape == shape and found.dtype == dtype:
                        out[row] = found
                    else:
                        out[row] = layout.encode(found)[0]
                    if "cost" in info:
                        costs[time, row] = cost_in(info, task.needs_cost, task.cost_names)
                    if terminated or truncated:
                        ends[time, row], cuts[time, row], over = terminated, truncated, True
                seen = out
                if shape and not math.isfinite(vdot(out, out)):  # no actor may read a NaN
                    for row in range(count):
                        layout.leaves[0].read(out[row])
                if time + 1 >= deadline:
                    cuts[time] |= start + time + 1 - self._began >= max_length
                    deadline, over = int(self._began.min()) + max_length - start, True
                if over:
                    row, over = None, False
                    if rows := np.flatnonzero(ends[time] | cuts[time]).tolist():
                        for each in rows:
                            note(each)
                            infos.append(numbers_in(last[each][4]))
                            last[each] = None
                        self._time, batch.observation = start + time + 1, (out,)
                        self.restart(rows)
                        (seen,) = batch.observation
                        restarts.append((time + 1, seen))
        except FAULTS as error:
            self.reached = time
            if row is None:
                raise
            raise EnvFailed(row, error) from error
        for row, result in enumerate(last):
            if result:
                note(row)
                copies[row].observation, copies[row].info = result[0], result[4]
        self._time, batch.observation = start + steps, (seen.copy(),)

        before = np.concatenate([first[None], after[:-1]])
        for time, shown in restarts:
            before[time : time + 1] = shown
        names = [carry.name for carry in behaviour.description.at("network")]
        played = Transitions(
            (before,),
            np.array(actions, np.float32),
            np.array(rewards, float).reshape(steps, count),
            costs,
            (after,),
            ends,
            cuts,
            extras={name: np.array([held[name] for held in carries]) for name in names},
        )
        return Rollout(played, infos)
