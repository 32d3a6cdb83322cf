"""LBPO's budget and barrier (arXiv 2103.09230). Its loss is −Q − β log(ε − ΔQc)."""


def budget(
    limit: float, cost: float, gamma: float, length: float, scale: float | None = None
) -> float:
    """ε = k (d − J): how far the mean of Qc may rise in one update.

    A rise of ε at each of T steps adds about T ε to J, so by default k is at most 1 / T.
    """
    if scale is None:
        scale = min(1 - gamma, 1 / length) or 1 / length  # γ = 1 would leave no budget at all
    return scale * (limit - cost)


def loss_weights(budget: float, beta: float, beta_thres: float) -> tuple[float, float]:
    """(u, w) such that −u Q + w Qc has the loss's gradient at the policy that collected the batch.

    With no budget left there is no barrier, and the loss is Qc alone.
    """
    if budget <= 0:
        return 0.0, 1.0
    return 1.0, beta / budget if beta / budget > beta_thres else 0.0
