"""Settings that are known to stop learning. Each function gives its cause, and the keys to try."""

from collections.abc import Callable
from typing import Any

from agents.diagnosis.case import Case

Suspect = tuple[str, dict[str, Any]] | None
_SUSPECTS: list[Callable[[Case], Suspect]] = []


def _suspect(function: Callable[[Case], Suspect]) -> Callable[[Case], Suspect]:
    _SUSPECTS.append(function)
    return function


def suspects(case: Case, otherwise: str) -> tuple[str, dict[str, Any]]:
    """A sentence of advice, and keys."""
    found = [each for function in _SUSPECTS if (each := function(case))]
    if not found:
        return otherwise, {}
    keys = {name: x for _, own in found for name, x in own.items() if name in case.config}
    return f"The likely cause is that {', and '.join(cause for cause, _ in found)}.", keys


def _number(case: Case, name: str) -> float | None:
    """A key's value, or its schedule's first."""
    value = case.config.get(name)
    if isinstance(value, dict):
        value = value.get("initial")
    return value if isinstance(value, int | float) else None


def _is_outside(value: float | None, low: float, high: float) -> bool:
    return value is not None and not low <= value <= high


@_suspect
def _rates(case: Case) -> Suspect:
    columns = {f"adam_{x}_alpha": f"optimizer/{x}_lr" for x in ("actor", "critic")}
    rates = {key: case.values(name).max() for key, name in columns.items() if case.has(name)}
    odd = {key: rate for key, rate in rates.items() if _is_outside(rate, 3e-5, 4e-3)}
    if not odd:
        return None
    rate = next(iter(odd.values()))
    size = "small" if rate < 3e-5 else "large"
    return f"a learning rate of {rate:.2g} is too {size}", dict.fromkeys(odd, 5e-4)


@_suspect
def _step_size(case: Case) -> Suspect:
    if (most := _number(case, "max_kl")) is not None and not 5e-4 <= most <= 0.2:
        return f"max_kl={most:g} is too {'small' if most < 0.01 else 'large'}", {"max_kl": 0.02}
    if "target_kl" in case.config and case.has("kl") and (kl := case.median("kl", 0, 0.5)) > 0.08:
        return f"updates move the policy too far, by a KL of {kl:.2g}", {"target_kl": 0.03}
    return None


@_suspect
def _raw_units(case: Case) -> Suspect:
    off = [x for x in ("observations", "rewards") if case.config.get(f"normalize_{x}") is False]
    cause = f"{' and '.join(off)} are not normalised"
    return (cause, {f"normalize_{x}": True for x in off}) if off else None


@_suspect
def _horizon(case: Case) -> Suspect:
    gamma = case.config.get("gamma", 0.99)
    length = case.values("episode_length").max(initial=1)
    if (1 - gamma) * min(length, 100) > 12:
        return f"gamma={gamma:g} sees too few of {length:.0f} steps", {"gamma": 0.99}
    if gamma > 0.9995 and length > 100:
        return f"gamma={gamma:g} lets errors add up without end", {"gamma": 0.99}
    return None


@_suspect
def _entropy(case: Case) -> Suspect:
    if not _is_outside(factor := _number(case, "entropy_factor"), 0, 0.2):
        return None
    usual = "auto" if "target_entropy" in case.config else 0.01
    return f"entropy_factor={factor:g} outweighs the reward", {"entropy_factor": usual}


@_suspect
def _noise(case: Case) -> Suspect:
    usual = {"log_std_init": (-2.5, 0.7, -0.5), "noise_sigma": (0.02, 0.8, 0.2)}
    for name, (low, high, middle) in usual.items():
        if (value := _number(case, name)) is not None and not low <= value <= high:
            how = "hardly explores" if value < low else "drowns the policy in noise"
            return f"{name}={value:g} {how}", {name: middle}
    if case.has("exploration_rate") and (rate := case.late("exploration_rate").mean) > 0.3:
        return f"{rate:.0%} of the actions are still random", {"exploration_rate": 0.05}
    return None


@_suspect
def _replay(case: Case) -> Suspect:
    config = case.config
    if config.get("buffer_size", 1e6) < min(2000, case.run.step / 10):
        return f"replay holds only {config['buffer_size']} steps", {"buffer_size": 1_000_000}
    if config.get("warmup_steps", 0) > 0.6 * config.get("total_steps", 1):
        shorter = {"warmup_steps": config["total_steps"] // 20}
        return "the warm-up takes most of the run", shorter
    if "target_update_interval" not in config and config.get("tau", 0) > 0.2:
        return f"with tau={config['tau']:g} the targets follow at once", {"tau": 0.01}
    return None
