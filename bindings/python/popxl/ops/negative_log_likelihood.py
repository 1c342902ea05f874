import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from popxl._arguments import as_int, check_choice
from popxl._graph.emit import Value, chain, graphcore, reshape
from popxl.ops._building import compute, compute_all
from popxl.ops._checks import check_tensors
from popxl.tensor import Tensor
from tilestep import _core

__all__ = ["REDUCTION_TYPE", "nll_loss", "nll_loss_with_softmax_grad"]

REDUCTION_TYPE: TypeAlias = Literal["mean", "sum", "none"]


def _attributes(ignore_index: int | None, reduction: REDUCTION_TYPE) -> dict[str, Any]:
    check_choice("reduction", reduction, get_args(REDUCTION_TYPE))
    return {
        "ignoreIndex": None if ignore_index is None else as_int("ignore_index", ignore_index),
        "reduction": reduction.capitalize(),
    }


def nll_loss(
    probs: Tensor,
    labels: Tensor,
    ignore_index: int | None = None,
    reduction: REDUCTION_TYPE = "mean",
    log_prob: bool = False,
) -> Tensor:
    """The negative log likelihood of the labels, given probabilities (or their logarithms) with the classes last."""
    operator = graphcore("Nll", **_attributes(ignore_index, reduction), inputIsLogProbability=log_prob)
    return compute("Nll", operator, {"probs": probs, "labels": labels})


def nll_loss_with_softmax_grad(
    probs: Tensor,
    labels: Tensor,
    loss_grad: float | Tensor = 1,
    ignore_index: int | None = None,
    reduction: REDUCTION_TYPE = "mean",
) -> tuple[Tensor, Tensor]:
    """The loss, and its gradient with respect to the logits of the softmax that made `probs`.

    The labels may have any shape, with one element for each row.
    """
    check_tensors(probs=probs, labels=labels)
    operator = graphcore("NllWithSoftmaxGrad", outputs=2, **_attributes(ignore_index, reduction))
    rows = probs.shape[:-1] if math.prod(probs.shape[:-1]) == labels.nelms else labels.shape

    def by_rows(builder: _core.Builder, values: Sequence[Value]) -> list[Value]:
        own = [builder.reshape(x, rows) if tuple(builder.type_of(x)[1]) == labels.shape else x for x in values[1:]]
        return operator(builder, [values[0], *own])

    loss, gradient = compute_all(
        "NlllWithSoftmaxGradDirect",
        chain(by_rows, reshape(labels.shape if reduction == "none" else ())),
        {"probs": probs, "labels": labels, "loss_grad": probs._ensure_tensor(loss_grad)},
        ["loss", "dx"],
    )
    return loss, gradient
