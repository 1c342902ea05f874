"""One graph under construction: its tensor ids, its nodes, and the types of its values."""

from collections.abc import Iterator

import onnx

from tilestep._names import did_you_mean

from ._errors import popart_exception
from ._initializers import array_of, fills_of, info_of
from ._model import (
    declaration,
    declared_info,
    graphs_in,
    import_model,
    is_static,
    names_read_by,
    reads_only_shape,
    tensor_ids_of,
)
from ._tensor_info import TensorInfo

# Larger initializers are weights, and never decide a shape.
_MAX_SHAPE_ELEMENTS = 1024


class Scope:
    def __init__(self, graph: onnx.GraphProto, parent: "Scope | None" = None) -> None:
        self.graph, self.parent = graph, parent
        self.borrowed: set[str] = set()
        """Graph inputs that stand for the parent's tensors of the same ids."""
        self.producers: dict[str, onnx.NodeProto] = {}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self._order: dict[str, int] = {}  # Of each of the graph's own tensors, in the order of their making.
        self._infos: dict[str, TensorInfo] = {}
        self._varying: set[str] = set()  # Tensors whose contents are not known before a run.
        self._ids_below = {name for nested in list(graphs_in(graph))[1:] for name in tensor_ids_of(nested)}
        self._suffixes: dict[str, int] = {}

        fills = fills_of(graph)
        for tensor in graph.initializer:
            self.note_input(tensor.name, fills.get(tensor.name) or info_of(tensor))
        for value in graph.input:
            if value.name not in self.initializers:
                self.note_input(value.name, declared_info(value))
        for node in graph.node:
            self.note_node(node)
        for value in (*graph.value_info, *graph.output):
            if (info := declared_info(value)) and is_static(info):
                self._infos.setdefault(value.name, info)

    def _chain(self) -> Iterator["Scope"]:
        yield self
        if self.parent:
            yield from self.parent._chain()

    def _owner(self, name: str) -> "Scope":
        owner = next((scope for scope in self._chain() if name in scope._order), None)
        if owner is None:
            visible = [other for scope in self._chain() for other in scope._order]
            raise popart_exception(f"Unknown tensor '{name}'{did_you_mean(name, visible)}")
        return owner

    def sees(self, name: str) -> bool:
        return any(name in scope._order for scope in self._chain())

    def require(self, name: str) -> None:
        self._owner(name)

    def free_id(self, candidate: str) -> str:
        """`candidate`, or with the first free suffix if this graph, one around it or one inside it has that id."""
        name = candidate
        while self.sees(name) or name in self._ids_below:
            self._suffixes[candidate] = self._suffixes.get(candidate, 0) + 1
            name = f"{candidate}/{self._suffixes[candidate]}"
        return name

    def _note(self, name: str, varies: bool) -> None:
        self._order[name] = len(self._order)
        if varies:
            self._varying.add(name)
        for scope in list(self._chain())[1:]:
            scope._ids_below.add(name)

    def note_input(self, name: str, info: TensorInfo | None) -> None:
        tensor = self.initializers.get(name)
        is_whole = tensor is not None and info_of(tensor) == info
        self._note(name, not (info and is_whole) or info.nelms() > _MAX_SHAPE_ELEMENTS)
        if info:
            self._infos[name] = info

    def note_node(self, node: onnx.NodeProto) -> None:
        varies = not reads_only_shape(node) and any(
            name in scope._varying for name in names_read_by(node) for scope in self._chain()
        )
        for name in filter(None, node.output):
            self.producers[name] = node
            self._note(name, varies)

    def info(self, name: str, whole: onnx.ModelProto, replicas: int) -> TensorInfo:
        """A tensor's type. The importer works it out, with the opsets and functions of the `whole` model."""
        owner = self._owner(name)
        if name not in owner._infos:
            graph = owner._slice_for(name)
            model = onnx.helper.make_model(graph, opset_imports=whole.opset_import, functions=whole.functions)
            try:
                imported = import_model(model, replicas=replicas)
            except popart_exception:  # A model may mix 32 and 64-bit integers, since its session narrows the latter.
                imported = import_model(model, replicas=replicas, narrow_integers=True)
            for value, (dtype, shape) in zip(graph.output, imported.output_types, strict=True):
                self._owner(value.name)._infos[value.name] = TensorInfo(dtype, shape)
        return owner._infos[name]

    def _slice_for(self, target: str) -> onnx.GraphProto:
        """The nodes that lead to `target` from constants and from tensors whose types are known."""
        graph = onnx.GraphProto(name="shapes")
        made: dict[tuple[int, int], onnx.NodeProto] = {}  # By depth of nesting and position.
        pending, seen = [target], {target}
        while pending:
            name = pending.pop()
            owner = self._owner(name)
            node = owner.producers.get(name)
            if name in owner.initializers and name not in owner._varying:
                graph.initializer.append(onnx.numpy_helper.from_array(array_of(owner.initializers[name]), name))
            elif name in owner._infos and name in owner._varying:
                if not is_static(owner._infos[name]):
                    raise popart_exception(
                        f"The shape of {target} is not known, because the input {name} has symbolic dimensions. "
                        "Give them to a session in its InputShapeInfo, and ask its getInfo."
                    )
                graph.input.append(declaration(name, owner._infos[name]))
            elif node is None:
                raise popart_exception(f"The shape of {target} is not known, because the input {name} has no type")
            else:
                made[len(list(owner._chain())), owner._order[next(filter(None, node.output))]] = node
                pending += [read for read in dict.fromkeys(names_read_by(node)) if read not in seen]
                seen.update(pending)
        graph.node.extend(made[position] for position in sorted(made))
        graph.output.extend(onnx.ValueInfoProto(name=name) for node in graph.node for name in node.output if name)
        return graph
