"""A program as the JSON of PopART's `_serializeIr`."""

import json
from collections.abc import Iterator
from typing import Any

import onnx

from tilestep import _core

from ._model import nodes_in, subgraphs_of
from ._options import SessionOptions
from ._tensor_info import type_name

_POPART_TYPES = {"copy": "IpuCopy", "all_reduce": "ReplicatedAllReduce", "variable_write": "CopyVarUpdate"}


def _tensors(values: list[_core.ListedValue | None]) -> list[dict[str, str]]:
    return [
        {
            "name": value.name,
            "index": str(index),
            "shape": f"[{' '.join(map(str, value.type.shape))}]",
            "data_type": type_name(value.type.dtype),
        }
        for index, value in enumerate(values)
        if value is not None
    ]


def ir_as_json(program: _core.Program, model: onnx.ModelProto, options: SessionOptions) -> str:
    """The ops in the layout of PopART's listing. As there, the loops of a step do not show, but only their bodies."""
    control_flow = {node.name or node.output[0] for node in nodes_in(model.graph) if node.output and subgraphs_of(node)}
    hidden = {"constant", "variable_read"} | (set() if options.useHostCopyOps else {"host_load", "host_store"})
    graphs: dict[str, list[dict[str, Any]]] = {}
    listed: set[int] = set()

    def ops_of(graph: int) -> Iterator[dict[str, Any]]:
        listed.add(graph)
        for op in _core.list_ops(program, graph):
            made_by_passes = op.graphs and _name_of(op) not in control_flow
            for callee in (callee for callee in op.graphs if callee not in listed):
                if made_by_passes:
                    yield from ops_of(callee)
                else:
                    graphs[f"{_core.graph_name(program, callee)}({callee})"] = list(ops_of(callee))
            if not made_by_passes and op.kind not in hidden:
                yield _described(op)

    main = list(ops_of(program.entries["main"]))
    return json.dumps({"maingraph": main, **graphs})


def _name_of(op: _core.ListedOp) -> str:
    return "/".join(filter(None, (op.origin_scope, op.origin_name)))


def _described(op: _core.ListedOp) -> dict[str, Any]:
    domain, _, composite = op.composite.rpartition("::")
    placement = {"__ipu_number": op.ipu, "__pipeline_stage": op.stage, "__phase": op.phase}
    return {
        "type": composite or _POPART_TYPES.get(op.kind, op.kind.title().replace("_", "")),
        "domain": (domain or "ai.onnx") if composite else "tilestep",
        "version": str(op.version),
        "name": _name_of(op),
        "inputs": _tensors(op.inputs),
        "outputs": _tensors(op.outputs),
        "attributes": {key: str(value) for key, value in (op.attributes | placement).items() if value is not None},
    }
