"""`builder.aiGraphcore`: the methods of the domain ai.graphcore. Their meanings are in ir/ops/graphcore."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._ai_onnx import check_window_length, subgraph, type_number
from ._arguments import checked, integer, integers, real, reals, text, texts, unchanged
from ._enums import CollectiveOperator, DataType, ReductionType, ScatterReduction
from ._errors import popart_exception
from ._opset import ARGS, CONTEXT, NUM_OUTPUTS, REQUIRED, UNBOUNDED, Node, Operator, Parameter
from ._replicas import CommGroup

if TYPE_CHECKING:
    from ._builder import Builder

VERSION = 1
COMM_GROUP = "__collectiveCommGroup"

_COLLECTIVES = {
    CollectiveOperator.LogicalAnd: "and",
    CollectiveOperator.LogicalOr: "or",
    CollectiveOperator.SquareAdd: "square_add",
}


def _op(op_type: str, inputs: int | tuple[int, int], *parameters: Parameter, outputs: int = 1, **more: Any) -> Operator:
    """The call takes `args` first and `debugContext` last, unless `parameters` place them."""
    counts = (inputs, inputs) if isinstance(inputs, int) else inputs
    own_args = counts == (0, 0) or any(parameter.name == ARGS.name for parameter in parameters)
    ordered = (*([] if own_args else [ARGS]), *parameters, *([] if CONTEXT in parameters else [CONTEXT]))
    more.setdefault("returns_list", outputs > 1 or NUM_OUTPUTS in parameters)
    return Operator(op_type, ordered, counts, outputs, **more)


def _required(name: str, convert: Callable[[Any], Any] = integers) -> Parameter:
    return Parameter(name, convert, REQUIRED)


def _hints(convert: Callable[[Any], Any], *names: str) -> list[Parameter]:
    return [Parameter(name, convert, attribute="") for name in names]


def _loss_reduction(reduction: Any) -> str:
    return checked(reduction, ReductionType, "reduction").name.replace("NoReduction", "None")


def _scatter_reduction(reduction: Any) -> str:
    return checked(reduction, ScatterReduction, "reduction").name.replace("NoReduction", "None").lower()


def _init_type(data_type: Any) -> int:
    return type_number(DataType(integer(data_type)))


def _name_as_batch_axis(builder: "Builder", node: Node) -> None:
    """`init` has an overload without `batch_axis`."""
    axis = node.attributes.pop("batch_axis", -1)
    if hasattr(axis, "__index__"):
        node.attributes["batch_axis"] = integer(axis)
    else:
        node.context = axis


def _title_by_default(builder: "Builder", node: Node) -> None:
    node.attributes["title"] = node.attributes.get("title") or node.inputs[0]


def _check_strides(builder: "Builder", node: Node) -> None:
    if 0 in node.attributes["strides"]:
        raise popart_exception(f"Strides invalid. 0 stride at index {node.attributes['strides'].index(0)}")


def _attach_callee(builder: "Builder", node: Node) -> None:
    callee = node.attributes["callee"] = node.attributes["callee"]._graph_for(UNBOUNDED)
    for what, given, needed in (("inputs", len(node.inputs), callee.input), ("outputs", node.outputs, callee.output)):
        if given != len(needed):
            raise popart_exception(
                f"For CallOp '{node.context or ''}', number of {what} ({given}) does not match that of the callee "
                f"({len(needed)})"
            )


def _collective_groups(builder: "Builder", node: Node) -> None:
    if (group := node.attributes.pop("commGroup", None)) is not None:
        pair = (group.type, group.replicaGroupSize) if isinstance(group, CommGroup) else group
        node.attributes[COMM_GROUP] = integers(pair)
    op = CollectiveOperator(node.attributes.pop("collectiveOperator", 0))
    node.attributes["op"] = _COLLECTIVES.get(op, op.name.lower())


def _convolutions(tensors: Any) -> list[str]:
    """Three operands for each convolution, of which the bias may be omitted."""
    lists = [texts(operands) for operands in tensors]
    if any(len(operands) not in (2, 3) for operands in lists):
        raise popart_exception("Each convolution of the MultiConv op must have either two or three inputs")
    return [name for operands in lists for name in [*operands, ""][:3]]


def _nested(lists: Any) -> list[list[int]]:
    return [integers(values) for values in lists]


def _flatten_convolutions(builder: "Builder", node: Node) -> None:
    node.outputs = len(node.inputs) // 3
    for name, lists in list(node.attributes.items()):
        if lists and len(lists) != node.outputs:
            raise popart_exception(
                f"MultiConv: number of {name} parameter sets ({len(lists)}) does not match the number of input sets "
                f"({node.outputs})"
            )
        for index, values in enumerate(lists):
            spatial = len(builder.getTensorShape(node.inputs[3 * index])) - 2
            lists[index] = values or ([0, 0] * spatial if name in ("pads", "outPads") else [1] * spatial)
            check_window_length(name, len(values), spatial)
        node.attributes[name] = list(itertools.chain.from_iterable(lists))


_REDUCTION = Parameter("reduction", _loss_reduction, ReductionType.Mean)
_WINDOW = (_required("axes"), _required("sizes"))
_NO_OVERLAP = Parameter("noOverlap", integer)
_COLLECTIVE = (Parameter("collectiveOperator", integer), Parameter("commGroup", unchanged))
_SCATTER = (_required("axis_size", integer), Parameter("axis", integer), Parameter("reduction", _scatter_reduction))
_GROUP_SIZE = Parameter("group_size", integer)
_INDEX_BROADCAST = Parameter("enable_index_broadcast", integer)
_EPSILON = Parameter("epsilon", real, 1e-5)

_UNARY = ("BitwiseNot", "Detach", "Expm1", "Gelu", "GeluErf", "Log1p", "NearbyInt", "Nop", "Round", "Swish")
_BINARY = ("Atan2", "BitwiseAnd", "BitwiseOr", "BitwiseXnor", "BitwiseXor", "CopyVarUpdate", "Fmod", "Remainder")

_NAMED_AFTER_TYPE = [
    *(_op(op_type, 1) for op_type in _UNARY),
    *(_op(op_type, 2) for op_type in _BINARY),
    _op("Abort", (0, 1), Parameter("args", ARGS.convert, ()), outputs=0),
    _op("BatchNormalization", 5, NUM_OUTPUTS, _EPSILON, Parameter("momentum", real)),
    _op("Bucketize", 2, Parameter("right", integer)),
    _op("Call", (0, UNBOUNDED), NUM_OUTPUTS, _required("callee", subgraph), outputs=0, adjust=_attach_callee),
    _op(
        "CtcBeamSearchDecoder",
        2,
        *(Parameter(name, integer) for name in ("blank", "beam_width", "top_paths")),
        outputs=3,
    ),
    _op("DepthToSpace", 1, _required("blocksize", integer), Parameter("mode", text)),
    _op("DynamicAdd", 3, *_WINDOW),
    _op("DynamicSlice", (2, 3), *_WINDOW, _NO_OVERLAP),
    _op("DynamicUpdate", 3, *_WINDOW, _NO_OVERLAP),
    _op("DynamicZero", 2, *_WINDOW),
    _op("GroupedGather", 2, Parameter("axis", integer), _GROUP_SIZE),
    _op("GroupNormalization", 3, _required("num_groups", integer), _EPSILON, outputs=3),
    _op("IdentityLoss", 1, _REDUCTION),
    _op("IncrementMod", 1, _required("increment", real), _required("modulus", real)),
    _op(
        "Init",
        0,
        _required("shape"),
        _required("data_type", _init_type),
        _required("init_type", integer),
        Parameter("batch_axis", unchanged),
        adjust=_name_as_batch_axis,
    ),
    _op("LSTM", (2, 5), Parameter("outputFullSequence", integer, attribute="output_full_sequence"), outputs=2),
    _op(
        "MultiConv",
        (3, UNBOUNDED),
        _required("args", _convolutions),
        *(Parameter(name, _nested) for name in ("dilations", "inDilations", "pads", "outPads", "strides")),
        *_hints(reals, "availableMemoryProportions"),
        *_hints(unchanged, "partialsTypes", "planType", "perConvReservedTiles", "cycleBackOff", "enableConvDithering"),
        returns_list=True,
        adjust=_flatten_convolutions,
    ),
    _op(
        "PrintTensor",
        1,
        Parameter("print_gradient", integer),
        CONTEXT,
        Parameter("title", text),
        *(Parameter(name, integer) for name in ("summariseThreshold", "edgeItems", "maxLineWidth", "digits")),
        Parameter("floatFormat", integer),
        *(Parameter(name, text) for name in ("separator", "openBracket", "closeBracket")),
        adjust=_title_by_default,
    ),
    _op("ReduceMedian", 1, Parameter("axes"), Parameter("keepdims", integer), outputs=2),
    _op("ReplicatedAllReduce", 1, *_COLLECTIVE, adjust=_collective_groups),
    _op("ReplicatedReduceScatter", 1, *_COLLECTIVE, adjust=_collective_groups),
    _op("Reshape", 1, _required("args", lambda name: [text(name)]), _required("shape")),
    _op("Reverse", 1, _required("dimensions")),
    _op("Scale", 1, _required("scale", real)),
    _op("ScaledAdd", (2, 4), Parameter("scale0", real), Parameter("scale1", real)),
    _op("ScatterReduce", (2, 3), *_SCATTER, _INDEX_BROADCAST),
    _op("SequenceSlice", 5, Parameter("zeroUnused", integer)),
    _op("ShapedDropout", 1, _required("shape"), Parameter("ratio", real)),
    _op("Slice", 1, _required("ends"), _required("starts"), Parameter("axes")),
    _op("Sort", 1, *(Parameter(name, integer) for name in ("axis", "descending", "stable")), outputs=2),
    _op("SplineBasis", 3, _required("degree", integer), outputs=2),
    _op("SplineWeighting", 4),
    _op("Subsample", 1, _required("strides"), adjust=_check_strides),
    _op("TensorRemap", 1, Parameter("remap_type", integer)),
]

OPERATORS = {op.type.lower(): op for op in _NAMED_AFTER_TYPE} | {
    "ctcloss": _op(
        "Ctc",
        4,
        _REDUCTION,
        Parameter("blank", integer),
        Parameter("outDataType", type_number),
        Parameter("zeroInfinity", integer),
    ),
    "groupedscatterreduce": _op("ScatterReduce", (2, 3), *_SCATTER, _GROUP_SIZE, _INDEX_BROADCAST),
    "l1loss": _op("L1", 1, _required("lambda", real), _REDUCTION),
    "nllloss": _op(
        "Nll", 2, _REDUCTION, Parameter("ignoreIndex", integer), Parameter("inputIsLogProbability", integer)
    ),
    "normalize_image": _op("NormalizeImage", 3, Parameter("scale", real)),
    "packedDataBlock": _op(
        "PackedDataBlock",
        (5, UNBOUNDED),
        _required("maxSequenceLengths"),
        _required("resultSize", integer),
        _required("callbackBatchSize", integer),
        _required("callback", lambda callback: subgraph(callback)._graph_for(UNBOUNDED)),
    ),
}
