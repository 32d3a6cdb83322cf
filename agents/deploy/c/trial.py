"""A made-up episode with the policy's own answers, and the check of a build against it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.acting.behaviour import Behaviour
from agents.acting.description import PolicyDescription
from agents.deploy.export_check import TOLERANCE, probe_choices, probe_observations
from agents.errors import RunError
from agents.spaces.frames import Frames
from agents.spaces.nested import leaves, nest
from agents.spaces.normalizer import Normalizer

_WIDEST = 1e6
_HARNESS = """#include <stdio.h>
#include "{header}"
int main(void) {{
    static {prefix}_state state;
    static float seen[{PREFIX}_OBSERVATION_SIZE], action[{PREFIX}_ACTION_SIZE];
    static unsigned char mask[{PREFIX}_MASK_SIZE + 1];
    FILE *steps = fopen("steps", "rb"), *actions = fopen("actions", "wb");
    {prefix}_reset(&state);
    while (fread(seen, sizeof seen, 1, steps) && fread(mask, sizeof mask, 1, steps)) {{
        if ({prefix}_act(&state, seen, mask, action)) return 2;
        fwrite(action, sizeof action, 1, actions);
    }}
    return fclose(actions) || {prefix}_self_test();
}}
"""


class Episode:
    """`observations`, `masks`, `actions`, and the `slack` of each action: `[steps, ...]`."""

    def __init__(
        self, policy: PolicyDescription, normalizer: Normalizer, network: Any, steps: int
    ) -> None:
        layout, actions = policy.task.observations, policy.actions
        probes, frame = probe_observations(normalizer), layout.frame
        latest = (slice(None), -1) if layout.frame_stack > 1 else slice(None)
        values = [np.array(probes[leaf.name][latest], np.float32) for leaf in layout.leaves]
        count = len(values[0])
        masks = (
            probe_choices(policy.task, probes)
            if policy.task.has_mask
            else np.ones((count, actions.mask_size))
        )
        order, scores = np.arange(steps) * 37 % count, list[np.ndarray]()

        def noting(inputs: Any) -> np.ndarray:
            scores.append((found := network(inputs))[0, : actions.score_size])
            return found

        behaviour, frames = Behaviour(policy, normalizer.scaling, noting), Frames(layout)
        carried, taken, allowed = policy.blank(1), [], []
        for row in order:
            parts = frames.encode(nest(frame.space, iter(x[row] for x in values)))
            parts = tuple(x[None] for x in parts)
            mask = policy.task.allowed(parts, masks[row, None] > 0) if actions.mask_size else None
            _, applied, carried = behaviour.act(parts, mask, carried, None)
            allowed.append(mask)
            taken.append(actions.applied(applied)[0])
        self.observations = np.hstack([x.reshape(count, -1) for x in values])[order]
        self.masks, self.actions = masks[order].astype(np.uint8), np.array(taken)
        self.ranges = self._ranges(policy)
        self.slack = self._slack(policy, np.array(scores), allowed)

    def _ranges(self, policy: PolicyDescription) -> np.ndarray:
        span, size = policy.actions.high - policy.actions.low, np.abs(self.actions).max(axis=0)
        ranges = np.where((span > 0) & (span < _WIDEST), span, np.maximum(size, 1))
        return np.maximum(ranges, 2 * np.spacing(np.float32(size)) / TOLERANCE)

    def _slack(self, policy: PolicyDescription, scores: np.ndarray, allowed: Any) -> np.ndarray:
        """A choice between scores that are all but equal may go either way, and so may rounding."""
        actions, slack = policy.actions, np.tile(TOLERANCE * self.ranges, (len(scores), 1))
        near = TOLERANCE * np.abs(scores).max()
        scores = actions.masked(scores, np.vstack(allowed)) if actions.mask_size else scores
        for head in (x for x in actions.heads if x.kind != "continuous"):
            own = scores[:, head.scores]
            lead = (
                np.ptp(np.sort(own)[:, -2:], axis=1, keepdims=True)
                if head.kind == "choice"
                else abs(own)
            )
            slack[:, head.actions] = np.where(lead <= near, head.size, 0)
        kinds = [
            (x, isinstance(x, spaces.Box) and x.dtype.kind != "f")
            for _, x in leaves(actions.space, "")
        ]
        is_whole = np.repeat([x for _, x in kinds], [int(np.prod(x.shape)) for x, _ in kinds])
        return slack + 0.5 * is_whole


def find_compiler() -> list[str] | None:
    commands = (shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"])
    return next((x for x in commands if x and shutil.which(x[0])), None)


def built_difference(compiler: list[str], source: Path, prefix: str, episode: Episode) -> float:
    """Build the files where they are, and play. Gives the largest error, in ranges."""
    folder, names = source.parent, {"prefix": prefix, "PREFIX": prefix.upper()}
    harness = _HARNESS.format(header=source.with_suffix(".h").name, **names)
    (folder / "play.main.c").write_text(harness, "utf-8")
    rows = zip(episode.observations, episode.masks, strict=True)
    (folder / "steps").write_bytes(b"".join(x.tobytes() + m.tobytes() + b"\0" for x, m in rows))
    build = [*compiler, "-std=c99", "-O1", f"./{source.name}", "play.main.c", "-o", "play", "-lm"]
    for command in (build, [str(folder / "play")]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RunError(
                f"The C export fails its check, so nothing is written: {shlex.join(command)} exits "
                f"with {done.returncode}. {done.stderr[:600]}"
            )
    found = np.fromfile(folder / "actions", np.float32).reshape(episode.actions.shape)
    errors = np.abs(found - episode.actions)
    is_excused = (episode.slack > TOLERANCE * episode.ranges) & (errors <= episode.slack)
    return float(np.where(is_excused, 0, errors / episode.ranges).max())
