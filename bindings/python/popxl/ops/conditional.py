from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized

from popxl._graph.control_flow import IfOp
from popxl.graph import Graph
from popxl.ops._binding import Argument, bind
from popxl.ops._building import add_op, settings
from popxl.ops._checks import check_tensors
from popxl.ops.call import _SiteInfo
from popxl.tensor import Tensor, TensorLike

__all__ = ["ConditionalSiteInfo", "conditional", "conditional_with_info"]

_NO_REFERENCES = "A branch of a conditional cannot take an input by reference. Return the new value instead."


class ConditionalSiteInfo(_SiteInfo):
    """A live view of a conditional. Its inputs are the condition, the then-branch's and the else-branch's."""

    _op: IfOp

    @property
    def called_graph(self) -> tuple[Graph, Graph]:
        then_branch, else_branch = map(Graph._from_pb, self._op.callees)
        return then_branch, else_branch

    def is_parent_index_in_then_branch(self, idx: int) -> bool:
        if idx not in self._op.parameters():
            raise IndexError(f"Input {idx} of {self._op} is passed to neither branch")
        return idx < self._op.first_input(1)

    def graph_to_parent_input_index(self, idx: int, then_branch: bool = True) -> int:
        self._check_index("input", idx, self._op.callees[not then_branch].inputs)
        return self._op.first_input(not then_branch) + idx

    def parent_to_graph_input_index(self, idx: int) -> int:
        return idx - self._op.first_input(not self.is_parent_index_in_then_branch(idx))

    def graph_to_parent_output_index(self, idx: int, then_branch: bool = True) -> int:
        self._check_index("output", idx, self._op.outputs)
        return idx

    parent_to_graph_output_index = graph_to_parent_output_index

    def _check_index(self, role: str, idx: int, tensors: Sized) -> None:
        if not 0 <= idx < len(tensors):
            raise IndexError(f"That branch of {self._op} has {len(tensors)} {role}s, so no {role} {idx}")

    def set_parent_input_modified(self, parent_tensor: Tensor, infer_modified_regions: bool = True) -> None:
        raise NotImplementedError(f"set_parent_input_modified: {_NO_REFERENCES}")


def conditional_with_info(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Iterable[Argument] | None = None,
    else_inputs: Iterable[Argument] | None = None,
    then_inputs_dict: Mapping[Tensor, TensorLike] | None = None,
    else_inputs_dict: Mapping[Tensor, TensorLike] | None = None,
    check_inputs: bool = True,
) -> ConditionalSiteInfo:
    check_tensors(cond=cond)
    arguments = (
        bind(then_branch, _listed(then_inputs), then_inputs_dict, check_inputs, "then_branch"),
        bind(else_branch, _listed(else_inputs), else_inputs_dict, check_inputs, "else_branch"),
    )
    if then_branch._by_ref_inputs or else_branch._by_ref_inputs:
        raise NotImplementedError(_NO_REFERENCES)
    op = IfOp(settings(), then_branch._pb_graph, else_branch._pb_graph)
    inputs = {op.first_input(branch) + i: t for branch, given in enumerate(arguments) for i, t in given.items()}
    add_op(op, {0: cond, **inputs}, [output.name for output in then_branch.outputs])
    return ConditionalSiteInfo(op)


def _listed(inputs: Iterable[Argument] | Tensor | None) -> Iterable[Argument]:
    return () if inputs is None else [inputs] if isinstance(inputs, Tensor) else inputs


def conditional(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Iterable[Argument] | None = None,
    else_inputs: Iterable[Argument] | None = None,
    then_inputs_dict: Mapping[Tensor, TensorLike] | None = None,
    else_inputs_dict: Mapping[Tensor, TensorLike] | None = None,
) -> tuple[Tensor, ...]:
    """Runs one of two graphs, as the one bool in `cond` says, and returns its outputs."""
    return conditional_with_info(
        cond, then_branch, else_branch, then_inputs, else_inputs, then_inputs_dict, else_inputs_dict
    ).outputs


# In `popxl.ops` the function hides this module, so `popxl.ops.conditional.ConditionalSiteInfo` goes through it.
conditional.ConditionalSiteInfo = ConditionalSiteInfo  # type: ignore[attr-defined]
