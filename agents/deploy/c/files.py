"""The text of the .c and the .h, and the export that checks and delivers them."""

import logging
import re
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.deploy.c.acting import Acting
from agents.deploy.c.trial import Episode, built_difference, find_compiler
from agents.deploy.description import Description
from agents.deploy.export_check import TOLERANCE
from agents.errors import RunError, UsageError
from agents.models.h5_writer import stored_variables
from agents.models.numpy_network import NumpyNetwork
from agents.models.recipes import NoRecipe, recipe_of
from agents.spaces.nested import label, leaves
from agents.spaces.normalizer import Normalizer
from agents.version import __version__

log = logging.getLogger("agents")

_CHECKED_STEPS, _MOST_TEST_STEPS, _TEST_BYTES = 200, 8, 2048
_COARSEST = 1e-3  # a float's step, as a share of a reading's spread
_CODE_BYTES_A_LINE, _FRAME_BYTES = 24, 160
_HEADER = """/* {about}
 * Written by keras-agents {version}. It needs math.h, and no heap.
 *
 * Flash: {constants:,} bytes of constants, and about {code:,} of code beside the maths library.
 * RAM: {state:,} bytes for the state, and about {stack:,} of stack in {p}_act.
 *
{spaces}
 */
#ifndef {P}_H_INCLUDED
#define {P}_H_INCLUDED

#ifdef __cplusplus
extern "C" {{
#endif

#define {P}_OBSERVATION_SIZE {observation_size}
#define {P}_ACTION_SIZE {action_size}
#define {P}_MASK_SIZE {mask_size}
{places}

#define {P}_OK 0
#define {P}_BAD_OBSERVATION 1 /* a value is not finite, or a choice is out of range */
#define {P}_BAD_MASK 2 /* it allows nothing, or is needed and missing */
#define {P}_OVERFLOW 3 /* the network's output is not finite */

typedef struct {{
{fields}    int has_begun;
}} {p}_state;

/* Call this at the start of each episode. */
void {p}_reset({p}_state *state);

/* One raw observation gives one action, in the environment's units. mask may be NULL if there is
 * none. After an error, the state and the action are as they were. */
int {p}_act({p}_state *state, const float *observation, const unsigned char *mask, float *action);

/* 0 if this build gives the recorded answers. It takes a state of its own on the stack. */
int {p}_self_test(void);

#ifdef __cplusplus
}}
#endif

#endif
"""
_SOURCE = """/* Written by keras-agents {version}. The header says how to use it. */
#include <math.h>

#include "{header}"

{constants}

void {p}_reset({p}_state *state) {{
{clearing}    state->has_begun = 0;
}}

int {p}_act({p}_state *state, const float *observation, const unsigned char *mask, float *action) {{
    float work[{work}];
{body}
}}

int {p}_self_test(void) {{
    {p}_state state;
    float action[{P}_ACTION_SIZE];
    {p}_reset(&state);
    for (long step = 0; step < {steps}; ++step) {{
        const float *observation = {p}_test_observations + step * {P}_OBSERVATION_SIZE;
        if ({p}_act(&state, observation, {mask}, action) != {P}_OK) return 1;
        for (long i = 0; i < {P}_ACTION_SIZE; ++i) {{
            const long at = step * {P}_ACTION_SIZE + i;
            if (!(fabsf(action[i] - {p}_test_actions[at]) <= {p}_test_slack[at])) return 1;
        }}
    }}
    return 0;
}}
"""


def export_c(
    model: Description, actor: Any, normalizer: Normalizer, source: Path
) -> tuple[float | None, dict[str, int]]:
    """Write `source` and its header. Gives the largest difference, if a compiler could tell, and
    where each part of the observation starts."""
    policy = model.policy
    try:
        recipe = recipe_of(actor, [x.shape[1:] for x in policy.blank_inputs(1)])
    except NoRecipe as reason:
        raise UsageError(f"C cannot hold this actor: {reason}. Try another format.") from None
    _check_precision(normalizer)
    prefix = re.sub(r"\W", "_", source.stem, flags=re.ASCII)
    prefix = prefix if prefix[0].isalpha() else f"policy_{prefix}"
    weights, acting = [x.numpy() for x in stored_variables(actor)], Acting(prefix, policy)
    acting.write(normalizer.scaling, recipe, weights)
    episode = Episode(policy, normalizer, NumpyNetwork(recipe, weights), _CHECKED_STEPS)
    header = source.with_suffix(".h")
    source.write_text(_source(acting, episode, header.name, policy.task.has_mask), "utf-8")
    header.write_text(_header(acting, model), "utf-8")
    if not (compiler := find_compiler()):
        log.warning(f"No C compiler was found, so it is not checked. Call {prefix}_self_test().")
        return None, acting.places
    with tempfile.TemporaryDirectory() as folder:
        for file in (source, header):
            Path(folder, file.name).write_bytes(file.read_bytes())
        difference = built_difference(compiler, Path(folder, source.name), prefix, episode)
    if not difference <= TOLERANCE:
        raise RunError(
            f"The C export differs from the policy by {difference:.1e} of the action range, where "
            f"{TOLERANCE:.0e} is allowed, so nothing is written. Try another format."
        )
    return difference, acting.places


def _check_precision(normalizer: Normalizer) -> None:
    layout, start, read = normalizer.layout, 0, []
    for leaf in layout.features:
        read.append((leaf, normalizer.features, slice(start, start := start + leaf.width)))
    of_sets = zip(layout.set_leaves, normalizer.items, strict=True)
    read += [(items, statistics, slice(None)) for (items, _), statistics in of_sets]
    for leaf, seen, own in read:
        space = leaf.space
        if not isinstance(space, spaces.Box) or np.can_cast(space.dtype, np.float32):
            continue
        low, high = (np.clip(x.ravel().astype(float), -1e30, 1e30) for x in (space.low, space.high))
        size, spread = np.abs(low / 2 + high / 2), high / 2 - low / 2
        if seen.count:
            size, spread = np.abs(seen.mean.ravel()[own]), np.sqrt(seen.var.ravel()[own])
        steps = np.spacing(np.float32(np.minimum(size, 1e38)))
        for index in np.flatnonzero((spread > 1e-12 * size) & (steps > _COARSEST * spread))[:1]:
            raise UsageError(
                f"Value {index} of the {label('observation', leaf.path)} is about "
                f"{size[index]:.3g} ± {spread[index]:.2g}, which a C float cannot hold. Subtract "
                "its offset in the environment, or take ONNX."
            )


def _source(acting: Acting, episode: Episode, header: str, has_mask: bool) -> str:
    c, prefix = acting.c, acting.c.prefix
    steps = min(max(_TEST_BYTES // (4 * acting.size), 2), _MOST_TEST_STEPS)
    for name in ("observations", "actions", "slack"):
        c.constant(getattr(episode, name)[:steps], f"test_{name}")
    if has_mask:
        c.constant(episode.masks[:steps], "test_masks", "unsigned char")
    clearing = (
        f"    for (long i = 0; i < {size}; ++i) state->{name}[i] = 0.0f;\n"
        for name, size in acting.fields.items()
    )
    return _SOURCE.format(
        p=prefix,
        P=prefix.upper(),
        version=__version__,
        header=header,
        constants="\n\n".join(c.constants),
        clearing="".join(clearing),
        work=c.work_size,
        body=textwrap.indent("\n".join(c.lines), "    "),
        steps=steps,
        mask=f"{prefix}_test_masks + step * {prefix.upper()}_MASK_SIZE" if has_mask else "0",
    )


def _header(acting: Acting, model: Description) -> str:
    c, upper, places = acting.c, acting.c.prefix.upper(), dict[str, int]()
    for name, place in acting.places.items() if model.observations.leaves[0].path else ():
        name = f"{upper}_OBSERVATION_AT_{name.upper()}"
        while name in places:
            name += "_"
        places[name] = place
    described = [
        f"{label(role, path)}: {' '.join(str(leaf).split())}"
        for role, space in (
            ("observation", model.observations.space),
            ("action", model.actions.space),
        )
        for path, leaf in leaves(space, role)
    ]
    described += [f"It expects the wrapper {name}." for name in model.needs_wrappers]
    about = f"A policy of {model.algorithm} for {model.environment}, at step {model.step}."
    return _HEADER.format(
        p=c.prefix,
        P=upper,
        version=__version__,
        about=_as_comment(about),
        spaces="\n".join(f" * {_as_comment(line)}" for line in described),
        constants=c.constant_bytes,
        code=_CODE_BYTES_A_LINE * len(c.lines),
        state=4 * sum(acting.fields.values()) + 4,
        stack=4 * c.work_size + _FRAME_BYTES,
        observation_size=acting.size,
        action_size=model.actions.action_size,
        mask_size=model.actions.mask_size,
        places="\n".join(f"#define {name} {place}" for name, place in places.items()),
        fields="".join(f"    float {name}[{size}];\n" for name, size in acting.fields.items()),
    )


def _as_comment(text: str) -> str:
    """Printable ASCII that can neither end a comment nor form a trigraph or a line's join."""
    return re.sub(r"[^ -~]|[*?\\]", lambda found: f"<U+{ord(found[0]):04X}>", text[:300])
