"""A checkpoint of a format before 5, as the present one."""

import numpy as np

from agents.replay.frame_store import FrameStore
from agents.spaces.observations import ObservationLayout
from agents.system.storage import State, in_order, numbered


def migrated_checkpoint(
    saved: State, fresh: State, layout: ObservationLayout, stacked_frames: int
) -> State:
    """`fresh` is the state of a new agent, from which parts that came later are taken."""
    if saved["format_version"] < 4:
        saved = _of_format_4(saved, fresh, layout, stacked_frames)
    return _guarded(saved, fresh) if "guard" in fresh else saved


def _guarded(saved: State, fresh: State) -> State:
    """LBPO had one σ for all dimensions. Its margin starts anew, as its errors have a new scale."""
    size, guard = fresh["log_std_stateless"]["0"].size, fresh["guard"]
    guard["fallback"] |= saved.pop("fallback", {})
    saved.pop("forecast", None)
    for weights in (saved["log_std_stateless"], guard["fallback"]["policy"].get("weights")):
        if weights:
            last = str(len(weights) - 1)
            weights[last] = np.resize(weights[last], size)
    return saved | {"guard": guard}


def _of_format_4(
    saved: State, fresh: State, layout: ObservationLayout, stacked_frames: int
) -> State:
    if saved["format_version"] == 1:
        saved["rollouts"] = saved.pop("supply")
        saved = fresh | saved
    rollouts = saved["rollouts"]
    rollouts["collector"] = _collector(rollouts["collector"], len(rollouts["open_returns"]))
    rollouts["ahead"] = 0
    if "ledger" in saved:  # before format 3, the unit of cost was settled from the start
        saved["ledger"] = fresh["ledger"] | {"is_settled": np.True_} | saved["ledger"]
    for name in {"replay", "kept"} & saved.keys():
        saved[name] = _replay(saved[name], layout, stacked_frames)
    if "replay" in saved and not fresh["log_std_stateless"]["0"].size:  # DQN kept log ε there
        saved["log_std_stateless"] = fresh["log_std_stateless"]
    return saved


def _collector(saved: State, num_envs: int) -> State:
    """One array stood for whichever carry the policy had."""
    if "restarts" in saved:
        *episodes, held = in_order(saved["episodes"])
        carried = {"memory": held, "noise": held}
        return saved | {"episodes": numbered(episodes), "carried": carried}
    if "vector_restarts" in saved:
        return numbered([{"resets": saved["vector_restarts"]}] * num_envs)
    for env in saved.values():
        held = env.get("memory", env.get("noise"))
        env |= {"carried": {"memory": held, "noise": held}, "steps": env["length"], "resets": 1}
        env |= {"tallies": np.zeros(0), "earlier": env.get("earlier", ())}
        env.setdefault("attributes", "[]")
    return saved


def _replay(saved: State, layout: ObservationLayout, stack: int) -> State:
    """Its columns had no names. Format 1 has whole images, and each row counts as an episode."""
    fields, added = in_order(saved["fields"]), int(saved["added"])
    features = int(bool(layout.features))
    size, parts = len(fields[0]), len(layout.shapes)
    if "left" not in saved:
        stores = []
        for before, after in zip(fields[features:parts], fields[parts + features :], strict=False):
            stores.append(store := FrameStore(size, before.shape[1:], before.dtype, stack))
            for row in (number % size for number in range(added - size, added)):
                store.write(row, before[row], after[row], None)
        fields = [*fields[:features], *fields[parts : parts + features], *fields[2 * parts :]]
        saved |= {"left": np.zeros(size, np.uint16), "open_since": np.zeros(0, np.int64)}
        saved["images"] = numbered(store.state(size) for store in stores)
    names = ["observation", "next_observation"] if features else []
    names += ["action", "reward", "terminated", "next_mask"]
    columns = dict(zip(names, fields, strict=False), valid=np.ones(size, bool))
    return saved | {"columns": columns, "steps": added}
