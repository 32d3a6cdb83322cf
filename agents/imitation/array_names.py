"""What D4RL, Stable-Baselines and their kin call the arrays of a recording."""

import difflib
import re
from collections.abc import Collection

from agents.errors import UsageError

# Ours come first. Case and a plural's s do not count.
_NAMES = {
    "observations": ("obs",),
    "actions": ("acts",),
    "rewards": ("rews",),
    "last_observations": ("last_obs",),
    "next_observations": ("next_obs",),
    "terminations": ("terminals", "terminated"),
    "truncations": ("timeouts", "truncated"),
    "dones": ("episode_terminals",),  # either of those two
    "episode_starts": (),
    "action_masks": (),
}
_SAYS_HOW = re.compile(r"(?<!de)termin|trunc|time.?out|time.?limit|^terms?$")
_SAYS_WHERE = re.compile(
    r"(\b|_)(done|reset|end|ended|start|first|last|boundar(y|ie))s?$|^(discount|mask)s?$"
    r"|^(ep|episode|traj|trajectory|path)s?.?(id|idx|ind|indices|index|num|number|len|length)?s?$"
)


def stems_of(ours: str, names: Collection[str]) -> list[str]:
    """What these arrays call one of ours, the likeliest first, without the path of a part."""
    stems = sorted({name.partition("/")[0] for name in names}, key=lambda x: (x != ours, x))
    known = [name.removesuffix("s") for name in (ours, *_NAMES.get(ours, ()))]
    return [x for name in known for x in stems if x.lower().removesuffix("s") == name]


def refuse_unknown(names: Collection[str]) -> None:
    """Other arrays are passed over, unless that could join episodes or lose the rewards."""
    found = {ours: stems for ours in _NAMES if (stems := stems_of(ours, names))}
    knows_how = found.keys() >= {"terminations", "truncations"}
    knows_where = knows_how or "dones" in found or "episode_starts" in found
    for name in names:
        if any(name.partition("/")[0] in stems for stems in found.values()):
            continue
        word = name.lower().rpartition("/")[2]
        meant = difflib.get_close_matches(word, _NAMES, n=1, cutoff=0.8)
        says_how = _SAYS_HOW.search(word) or {"terminations", "truncations"} & {*meant}
        marks_ends = (says_how and not knows_how) or (_SAYS_WHERE.search(word) and not knows_where)
        if marks_ends and not re.search("obs|reward|return", word):
            raise UsageError(
                f"{name} seems to mark where episodes end, and is not understood. Give both "
                "terminations and truncations, with 0 or 1 for each step, or leave it out."
            )
        if meant == ["rewards"] and "rewards" not in found:
            raise UsageError(f"{name} seems to hold the rewards. Name it rewards, or leave it out.")
