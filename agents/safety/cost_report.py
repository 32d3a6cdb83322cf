"""What evaluation says of a cost: may this policy be deployed?"""

from typing import Any

import numpy as np

from agents.collect.scores import margin, with_interval


def cost_figures(costs: np.ndarray, limit: float | None) -> dict[str, Any]:
    """For the episode costs `[seeds, episodes]` of policies that played the same episodes."""
    from scipy.special import betaincinv

    mean = float(costs.mean())
    half = margin(costs.mean(axis=0), *[costs.mean(axis=1)] * (len(costs) > 1))
    low, high = (None, None) if half is None else (mean - half, mean + half)
    figures = {"limit": limit, "mean": mean, "low": low, "high": high, "worst": float(costs.max())}
    figures["worst_episode"] = int(costs.max(axis=0).argmax())
    if limit is None:
        return figures | {"share_over": None, "share_over_high": None}
    # Clopper and Pearson's bound. Seeds play the same episodes, so each episode counts once.
    share, count = float((costs > limit).mean()), costs.shape[1]
    most = 1.0 if share == 1 else betaincinv(share * count + 1, count * (1 - share), 0.975)
    return figures | {"share_over": share, "share_over_high": float(most)}


def cost_lines(name: str, of: dict[str, Any]) -> list[str]:
    limit, half = of["limit"], None if of["high"] is None else of["high"] - of["mean"]
    mean = f"{f'Cost {name}'.strip()}: mean {with_interval(of['mean'], half)}"
    worst = f"The worst, episode {of['worst_episode']}, cost {of['worst']:.4g}."
    if limit is None:
        return [f"{mean}. Its limit is code, which needs --cfg.", f"  {worst}"]
    verdict = "too few episodes to set it against"
    if half is not None and not of["low"] <= limit < of["high"]:
        verdict = "within" if of["high"] <= limit else "over"
    share = f"{of['share_over']:.0%} of episodes were over the limit"
    return [
        f"{mean}, {verdict} the limit of {limit:g}",
        f"  {share}, and up to {of['share_over_high']:.0%} may be. {worst}",
    ]
