"""Builder, which writes an ONNX model."""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from . import _ai_graphcore, _ai_onnx
from ._annotations import SOURCE_FILE, SOURCE_LINE, Annotations, NameContextManager, make_attribute
from ._arguments import call_overload, checked, integer, real, tensor_ids
from ._dataflow import InputSettings
from ._debug import DebugContext, as_context
from ._enums import RecomputeType
from ._errors import popart_exception
from ._metadata import write_input_settings, write_variable_settings
from ._model import (
    GRAPHCORE_DOMAIN,
    ONNX_DOMAINS,
    ModelSource,
    declaration,
    is_static,
    keep_only,
    load_model,
    serialized,
)
from ._opset import Node, Opset
from ._replicas import VariableSettings
from ._saving import save_externally, save_model
from ._scope import Scope
from ._tensor_info import TensorInfo, device_array, dtype_of

__all__ = ["Builder", "defaultAiGraphcoreOpset", "defaultAiOnnxMlOpset", "defaultAiOnnxOpset"]

defaultAiOnnxOpset = 10
defaultAiOnnxMlOpset = 1
defaultAiGraphcoreOpset = _ai_graphcore.VERSION

_IR_VERSION = 6  # That of the ONNX release that introduced opset 11.
_NAME_SCOPES = "name scopes"

Context = str | DebugContext | None


def _fixed_opset(version: int) -> property:
    return property(lambda builder: builder.aiOnnxOpsetVersion(version), doc=f"The operators of ai.onnx {version}.")


class Builder(Annotations):
    """Builds a model from nothing, or extends the one in a file or in serialised bytes. Tensors are named by ids."""

    def __init__(
        self,
        modelProtoOrFilename: ModelSource | None = None,
        opsets: Mapping[str, int] | None = None,
        builderCore: "Builder | None" = None,
    ) -> None:
        if builderCore is not None:  # One more handle on the same graph.
            self.__dict__ = checked(builderCore, Builder, "builderCore").__dict__
            return
        if modelProtoOrFilename is None:
            self._model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="tilestep")
            self._model.graph.name = "BuilderGraph_0"
        else:
            self._model = load_model(modelProtoOrFilename)
        self._scope = Scope(self._model.graph)
        self._attributes = {}
        self._naming: dict[str, list[str]] = {}
        self._replicas = 1
        # Subgraph builders share these two.
        self._graph_numbers = itertools.count(1)
        self._opsets = {
            "" if opset.domain in ONNX_DOMAINS else opset.domain: opset.version for opset in self._model.opset_import
        }
        for domain, version in checked(opsets or {}, dict, "opsets").items():
            if domain == "ai.onnx":
                self.aiOnnxOpsetVersion(version)
            elif (domain, version) not in ((GRAPHCORE_DOMAIN, _ai_graphcore.VERSION), ("ai.onnx.ml", 1)):
                raise ValueError(f"Unsupported or unrecognized {domain} version: {version}")

    def aiOnnxOpsetVersion(self, version: int) -> Opset:
        """The operators of ai.onnx. The first call decides the model's version."""
        if version not in _ai_onnx.VERSIONS and version != self._opsets.get(""):  # A loaded model may have any.
            raise ValueError(f"Unsupported or unrecognized ai.onnx version: {version}. The builder has 6 to 11.")
        if self._opsets.setdefault("", version) != version:
            raise RuntimeError(
                f"Invalid opset '{version}' selected. Opset for domain ai.onnx already defined as {self._opsets['']}"
            )
        return Opset(self, "", version, _ai_onnx.operators(version))

    @property
    def aiOnnx(self) -> Opset:
        return self.aiOnnxOpsetVersion(self._opsets.get("", defaultAiOnnxOpset))

    aiOnnxOpset6 = _fixed_opset(6)
    aiOnnxOpset7 = _fixed_opset(7)
    aiOnnxOpset8 = _fixed_opset(8)
    aiOnnxOpset9 = _fixed_opset(9)
    aiOnnxOpset10 = _fixed_opset(10)
    aiOnnxOpset11 = _fixed_opset(11)

    @property
    def aiGraphcore(self) -> Opset:
        return Opset(self, GRAPHCORE_DOMAIN, _ai_graphcore.VERSION, _ai_graphcore.OPERATORS)

    aiGraphcoreOpset1 = aiGraphcore

    def nameScope(self, name: str) -> NameContextManager:
        return NameContextManager(self._naming, _NAME_SCOPES, [checked(name, str, "name")])

    def getNameScope(self, name: str = "") -> str:
        return "/".join([*self._naming.get(_NAME_SCOPES, []), name])

    def setGraphName(self, name: str) -> None:
        self._model.graph.name = name

    def _add_input(self, info: TensorInfo | None, context: Context, fallback: str, value: Any = None) -> str:
        name = self._scope.free_id(self.getNameScope(as_context(context)._name or fallback))
        graph = self._model.graph
        graph.input.append(declaration(name, info) if info else onnx.ValueInfoProto(name=name))
        if value is not None:
            graph.initializer.append(onnx.numpy_helper.from_array(value, name))
            self._scope.initializers[name] = graph.initializer[-1]
        self._scope.note_input(name, info and TensorInfo(info.dataType(), info.shape()))
        return name

    def addInputTensor(self, *args: Any, **kwargs: Any) -> str:
        """Takes a TensorInfo, or a type's name and a shape; then perhaps InputSettings; then perhaps a name."""

        def with_settings(tensorInfo: TensorInfo, settings: InputSettings, debugContext: Context = "") -> str:
            name = by_info(tensorInfo, debugContext)
            write_input_settings(self._model, name, settings)
            return name

        def by_info(tensorInfo: TensorInfo, debugContext: Context = "") -> str:
            return self._add_input(tensorInfo, debugContext, "input")

        def by_type_with_settings(
            dataType: Any, shape: Any, settings: InputSettings, debugContext: Context = ""
        ) -> str:
            return with_settings(TensorInfo(dataType, shape), settings, debugContext)

        def by_type(dataType: Any, shape: Any, debugContext: Context = "") -> str:
            return by_info(TensorInfo(dataType, shape), debugContext)

        return call_overload("addInputTensor", (with_settings, by_info, by_type_with_settings, by_type), args, kwargs)

    def addUntypedInputTensor(self, debugContext: Context = "") -> str:
        if self._scope.parent is None:
            raise popart_exception("Can only add untyped tensors to subgraphs.")
        return self._add_input(None, debugContext, "input")

    def addInputTensorFromParentGraph(self, tensorId: str) -> None:
        """Lets a subgraph use a tensor of a graph around it. A `call` passes it; a branch or a body just reads it."""
        if self._scope.parent is None or not self._scope.parent.sees(checked(tensorId, str, "tensorId")):
            raise popart_exception(f"Failed to add unrecognised Tensor {tensorId} from higher scope")
        self._model.graph.input.add(name=tensorId)
        self._scope.borrowed.add(tensorId)

    def addInitializedInputTensor(self, *args: Any, **kwargs: Any) -> str:
        """Takes an array, which is copied; then perhaps VariableSettings; then perhaps a name."""

        def with_settings(initVal: Any, variableSettings: VariableSettings, debugContext: Context = "") -> str:
            variableSettings.verify()
            name = plain(initVal, debugContext)
            write_variable_settings(self._model, name, variableSettings)
            return name

        def plain(initVal: Any, debugContext: Context = "") -> str:
            value = device_array(initVal)
            return self._add_input(TensorInfo(value), debugContext, "init_input", value)

        return call_overload("addInitializedInputTensor", (with_settings, plain), args, kwargs)

    def addFilledInputTensor(self, tensorInfo: TensorInfo, value: float, debugContext: Context = "") -> str:
        """A weight whose elements all start as `value`, which the model stores once. PopART has no such method."""
        info = checked(tensorInfo, TensorInfo, "tensorInfo")
        if not is_static(info) or info.nelms() == 0:
            raise popart_exception(f"A filled tensor's sizes must be positive, but they are {info.shape()}")
        fill = np.full(info.shape() if info.nelms() == 1 else (), real(value), dtype_of(info.dataType()))
        return self._add_input(info, debugContext, "init_input", fill)

    def addOutputTensor(self, outputName: str) -> None:
        """Marks an output of the ONNX graph. That does not anchor it."""
        info = self._known_info(checked(outputName, str, "outputName"))
        self._model.graph.output.append(declaration(outputName, info) if info else onnx.ValueInfoProto(name=outputName))

    def _add_node(self, request: Node) -> list[str]:
        for name in filter(None, request.inputs):
            self._scope.require(name)
        context = as_context(request.context)
        scoped = context._name or self.getNameScope()
        # Models are passed on, so they get the file's name without its author's folders.
        source = {SOURCE_FILE: os.path.basename(context._location.fileName), SOURCE_LINE: context._location.lineNumber}
        attributes = {name: value for name, value in request.attributes.items() if not _is_unset(request, name, value)}
        node = onnx.NodeProto(
            op_type=request.type,
            domain=request.domain,
            name=self.getNameScope(context._name or request.type) if scoped else "",
            input=request.inputs,
            output=[self._scope.free_id(self.getNameScope(f"{request.type}:{i}")) for i in range(request.outputs)],
            attribute=[make_attribute(*entry) for entry in (self._attributes | attributes | source).items()],
        )
        self._model.graph.node.append(node)
        self._scope.note_node(self._model.graph.node[-1])
        return list(node.output)

    def customOp(
        self,
        opName: str,
        opVersion: int,
        domain: str,
        inputs: Iterable[str],
        attributes: Mapping[str, Any],
        numOutputs: int = 1,
        name: str = "",
    ) -> list[str]:
        """Adds any node. A session runs the operators that Tilestep defines, and those registered with it."""
        domain = "" if domain in ONNX_DOMAINS else domain
        if domain not in ("", GRAPHCORE_DOMAIN):
            self._opsets.setdefault(domain, integer(opVersion))
        return self._add_node(Node(opName, domain, tensor_ids(inputs, "inputs"), numOutputs, dict(attributes), name))

    def reshape_const(
        self, aiOnnx: Opset, args: Iterable[str], shape: Iterable[float], debugContext: Context = ""
    ) -> str:
        name = as_context(debugContext)._name
        sizes = aiOnnx.constant(np.array(list(shape), np.int64), debugContext=f"{name}_const")
        return str(aiOnnx.reshape([*tensor_ids(args, "args"), sizes], debugContext))

    def checkpointOutput(self, nodeOutputNames: Iterable[str]) -> list[str]:
        """Copies of the tensors, which recomputation starts from instead of making them again."""
        with self.recomputeOutput(RecomputeType.Checkpoint):
            return [self.aiOnnx.identity([name]) for name in tensor_ids(nodeOutputNames, "nodeOutputNames")]

    def createSubgraphBuilder(self) -> "Builder":
        child = Builder()
        child._scope.parent, child._opsets, child._graph_numbers = self._scope, self._opsets, self._graph_numbers
        child._replicas = self._replicas
        child.setGraphName(f"BuilderGraph_{next(self._graph_numbers)}")
        return child

    def _graph_for(self, arguments: int) -> onnx.GraphProto:
        """This subgraph for a node that passes it so many arguments. It reads its further inputs from outside."""
        graph = onnx.GraphProto()
        graph.CopyFrom(self._model.graph)
        keep_only(graph.input, [value.name not in self._scope.initializers for value in graph.input])
        outside = self._scope.borrowed
        keep_only(graph.input, [i < arguments or value.name not in outside for i, value in enumerate(graph.input)])
        return graph

    def embedReplicationFactor(self, replicationFactor: int) -> None:
        """Gives the number of replicas, for the shapes that depend on it."""
        self._replicas = integer(replicationFactor)

    def _current_model(self) -> onnx.ModelProto:
        """The model, with the opsets that this builder and its subgraphs' builders have chosen so far."""
        versions = {"": defaultAiOnnxOpset, GRAPHCORE_DOMAIN: _ai_graphcore.VERSION} | self._opsets
        del self._model.opset_import[:]
        self._model.opset_import.extend(onnx.helper.make_opsetid(*opset) for opset in versions.items())
        return self._model

    def _info(self, name: str) -> TensorInfo:
        if not self._scope.sees(checked(name, str, "id")):
            raise popart_exception(f"{name} is not an known tensor. Must be an input, an output or a node's result")
        return self._scope.info(name, self._current_model(), self._replicas)

    def _known_info(self, name: str) -> TensorInfo | None:
        """None where the type cannot be worked out. If that is a fault in the model, its session will say so."""
        try:
            return self._info(name)
        except popart_exception:
            return None

    def getTensorShape(self, id: str) -> list[int]:
        return self._info(id).shape()

    def getTensorDtypeString(self, id: str) -> str:
        return self._info(id).data_type_lcase()

    def getInputTensorIds(self) -> list[str]:
        return [value.name for value in self._model.graph.input]

    def getOutputTensorIds(self) -> list[str]:
        return [value.name for value in self._model.graph.output]

    def getValueTensorIds(self) -> list[str]:
        return list(self._scope.producers)

    def getTrainableTensorIds(self) -> list[str]:
        return list(self._scope.initializers)

    def isInitializer(self, id: str) -> bool:
        return id in self._scope.initializers

    def getModelProto(self) -> bytes:
        return serialized(self._current_model())

    def saveModelProto(self, filename: str | os.PathLike[str]) -> None:
        save_model(self._current_model(), filename)

    def saveInitializersExternally(self, ids: Iterable[str], filename: str | os.PathLike[str]) -> None:
        save_externally(self._model, tensor_ids(ids, "ids"), filename)


def _is_unset(node: Node, name: str, value: object) -> bool:
    """An empty list stands for the default, except that a reduction over no axes is not one over all."""
    return isinstance(value, list) and not value and not (name == "axes" and node.type.startswith("Reduce"))
