"""The steps of optimizers. Nothing broadcasts, dtypes may differ, and a factor is a number or a scalar tensor."""

from typing import Any, TypeAlias

from popxl._graph import emit
from popxl._graph.emit import Emit
from popxl.ops._building import Fixed, compute, factor, optional
from popxl.ops._checks import check_tensors
from popxl.tensor import Tensor

__all__ = [
    "accumulate_",
    "accumulate_mean_",
    "accumulate_moving_average_",
    "accumulate_moving_average_square_",
    "accumulate_square_",
    "accumulator_scale_",
    "accumulator_zero_",
    "adam_updater",
    "adam_var_update",
    "adamax_updater",
    "copy_var_update_",
    "lamb_updater",
    "sparse_accumulate_",
]

_Factor: TypeAlias = float | Tensor


def _update(op_type: str, operator: Emit, prefix: str, /, **operands: Tensor | Fixed) -> Tensor:
    return compute(op_type, operator, operands, name=prefix + "__{}", writes=0, meta_shape=None)


def _accumulate(prefix: str, t: Tensor, X: Tensor, f: _Factor | None, **rule: Any) -> Tensor:
    return _update("Accumulate", emit.popxl("Accumulate", **rule), prefix, t=t, X=X, f=factor(f))


def accumulate_(t: Tensor, X: Tensor, f: _Factor | None = None) -> Tensor:
    """t += f * X."""
    return _accumulate("accumulate", t, X, f, rule="sum")


def accumulate_square_(t: Tensor, X: Tensor, f: _Factor = 1.0) -> Tensor:
    """t += f * X**2."""
    return _accumulate("accumulate_square", t, X, f, rule="sum", square=True)


def accumulate_mean_(t: Tensor, X: Tensor, step: _Factor) -> Tensor:
    """t = (step * t + X) / (step + 1). The step is not advanced."""
    return _accumulate("accumulate_mean", t, X, step, rule="mean")


def accumulate_moving_average_(t: Tensor, X: Tensor, f: _Factor) -> Tensor:
    """t = f * t + (1 - f) * X."""
    return _accumulate("accumulate_moving_avg", t, X, f, rule="moving_average")


def accumulate_moving_average_square_(t: Tensor, X: Tensor, f: _Factor) -> Tensor:
    """t = f * t + (1 - f) * X**2."""
    return _accumulate("accumulate_moving_avg_square", t, X, f, rule="moving_average", square=True)


def accumulator_scale_(t: Tensor, f: _Factor) -> Tensor:
    """t *= f."""
    return _update("AccumulatorScale", emit.popxl("AccumulatorScale"), "accumulator_scale", t=t, f=factor(f))


def accumulator_zero_(t: Tensor) -> Tensor:
    """t = 0, NaNs included."""
    return _update(
        "AccumulatorZero",
        lambda builder, values: [builder.zeros(*builder.type_of(values[0]))],
        "accumulator_scale",
        t=t,
    )


def copy_var_update_(t: Tensor, X: Tensor) -> Tensor:
    """t = X."""
    return _update("CopyVarUpdate", emit.popxl("Accumulate", rule="copy"), "updated", t=t, X=X)


def sparse_accumulate_(
    t: Tensor, X: Tensor, indices: Tensor, axis: int = 0, f: _Factor | None = None, W: Tensor | None = None
) -> Tensor:
    """Adds f * X to the slices of `t` at `indices`, but for any that is negative or out of range.

    `W` only hints at a layout.
    """
    if W is not None:
        check_tensors(W=W)
    operator = emit.popxl("SparseAccumulate", axis=axis)
    return _update("SparseAccumulate", operator, "sparse_accumulate", t=t, X=X, indices=indices, f=factor(f))


def _updater(
    m: Tensor,
    v: Tensor,
    weight: Tensor | None,
    time_step: Tensor | None,
    weight_decay: _Factor | None,
    betas: tuple[_Factor | None, _Factor | None],
    epsilon: _Factor,
    adamax: bool = False,
) -> Tensor:
    if not isinstance(weight_decay, Tensor) and not weight_decay:
        weight_decay = None
    if weight_decay is not None and weight is None:
        raise ValueError("Weight decay requires weight to be given")
    if time_step is not None and not adamax and None in betas:
        raise ValueError("Bias correction requires both beta1 and beta2 to be given")
    operands = {
        "acc_first_order": m,
        "acc_second_order": v,
        "weight": optional(weight),
        "time_step": optional(time_step),
        "weight_decay": factor(weight_decay),
        "beta1": factor(betas[0]),
        "beta2": factor(betas[1]),
        "epsilon": factor(epsilon),
    }
    step = None if time_step is None else list(operands).index("time_step")
    operator = emit.popxl("AdamUpdater", outputs=1 if step is None else 2, adamax=adamax)
    return compute("AdamUpdater", operator, operands, also_writes=step, meta_shape=None)


def adam_updater(
    acc_first_order: Tensor,
    acc_second_order: Tensor,
    weight: Tensor | None = None,
    time_step: Tensor | None = None,
    weight_decay: _Factor | None = None,
    beta1: _Factor | None = None,
    beta2: _Factor | None = None,
    epsilon: _Factor = 1e-07,
) -> Tensor:
    """m / (sqrt(v) + epsilon) + weight_decay * weight.

    Given a `time_step`, it first adds 1 to that in place, and corrects the bias of m and v by it.
    """
    return _updater(acc_first_order, acc_second_order, weight, time_step, weight_decay, (beta1, beta2), epsilon)


lamb_updater = adam_updater
"""LAMB differs from Adam only in the trust ratio of `adam_var_update`."""


def adamax_updater(
    acc_first_order: Tensor,
    acc_second_order: Tensor,
    weight: Tensor | None = None,
    time_step: Tensor | None = None,
    weight_decay: _Factor | None = None,
    beta1: _Factor = 0.9,
    epsilon: _Factor = 1e-07,
) -> Tensor:
    """m / (v + epsilon) + weight_decay * weight, after adding 1 to `time_step` in place and correcting m by it."""
    if time_step is None:
        raise ValueError("AdaMax requires time_step to be given")
    betas = (beta1, None)
    return _updater(acc_first_order, acc_second_order, weight, time_step, weight_decay, betas, epsilon, adamax=True)


def adam_var_update(
    t: Tensor,
    x: Tensor,
    r1: Tensor | None,
    r2: Tensor | None,
    learning_rate: _Factor | None = None,
    max_weight_norm: _Factor | None = None,
) -> Tensor:
    """In place, t -= learning_rate * x * min(sqrt(r1), max_weight_norm) / sqrt(r2). A ratio with a 0 in it is 1."""
    return _update(
        "AdamVarUpdate",
        emit.popxl("AdamVarUpdate"),
        "updated",
        t=t,
        x=x,
        r1=optional(r1),
        r2=optional(r2),
        learning_rate=factor(learning_rate),
        max_weight_norm=factor(max_weight_norm),
    )
