"""Mistakes in building a program."""

import numpy as np
import pytest

import popart
import popxl
from popxl import ops
from popxl_support import op_types


def in_subgraph(function):
    return lambda x: x.ir.create_graph(function, x)


def on_another_ipu(x):
    with popxl.ipu(1):
        y = ops.init((2,), popxl.float32)
    return -x + y


def on_io_tiles(x):
    with popxl.io_tiles():
        y = ops.init((2,), popxl.float32)
    return -x + y


def writes(t: popxl.TensorByRef):
    t += 1


def graph_of(function, *inputs):
    return popxl.gir().create_graph(function, *inputs)


PopartError = popart.popart_exception
ERRORS = [
    (TypeError, "The input `rhs` is not a Tensor", lambda x: ops.add(x, 1)),
    (TypeError, "Callable `fn` must be", lambda x: graph_of(3)),
    (TypeError, "The argument `ts` cannot contain both", lambda x: graph_of(lambda ts: None, [x, 1])),
    (TypeError, "Only integers, slices", lambda x: x[...]),
    (TypeError, "Only integers, slices", lambda x: x[x]),
    (TypeError, "Casting to popxl.dtypes.float8_143", lambda x: ops.cast(x, popxl.float8_143)),
    (ValueError, "Cannot index or iterate over the scalar", lambda x: next(iter(ops.sum(x)))),
    (TypeError, "`axis` must be an integer, but is None", lambda x: ops.softmax(x, None)),
    (TypeError, "`dim` must be an integer, but is None", lambda x: ops.argmax(x, None)),
    (TypeError, "`k` must be an integer, but is 1.5", lambda x: ops.topk(x, 1.5, 0, True, True)),
    (TypeError, "`min` must be a number, but is None", lambda x: ops.clip(x, None, 1)),
    (TypeError, "`increment` must be a number, but is Variable", lambda x: ops.increment_mod(x, x, 2)),
    (TypeError, "`shape` must be a sequence of integers", lambda x: popxl.h2d_stream((None, 2), x.dtype)),
    (TypeError, "`stride` must be a sequence of integers", lambda x: ops.conv(x, x, stride=2)),
    (TypeError, "`partials_types` must be a list", lambda x: ops.conv(x, x, partials_types="half")),
    (TypeError, "`replica_grouping` must be a popxl.ReplicaGrouping", lambda x: popxl.variable(1, replica_grouping=2)),
    (TypeError, "`graph` must be a popxl.Graph", lambda x: popxl.transforms.autodiff(writes)),
    (TypeError, "Variable.* has no contents until the program runs", lambda x: popxl.constant([x, x])),
    (ValueError, "The modulus of increment_mod cannot be 0", lambda x: ops.increment_mod(x, 1, 0)),
    (
        ValueError,
        "`axis_size` is 3, but",
        lambda x: ops.scatter_reduce(x, popxl.constant([0, 1]), "sum", x, axis_size=3),
    ),
    (IndexError, "Index 2 is out of range", lambda x: x[2]),
    (ValueError, "The input tensor `rhs` is not in the current Graph", lambda x: graph_of(lambda t: t + x, x)),
    (ValueError, "The input tensors `lhs` and `rhs` are located on different IPUs", on_another_ipu),
    (ValueError, "The input tensors `lhs` and `rhs` are located on different tile sets", on_io_tiles),
    (ValueError, "You cannot initialise a variable tensor within a graph", in_subgraph(lambda t: popxl.variable(1))),
    (ValueError, "The arguments, `args` and `kwargs`, do not match", in_subgraph(lambda: None)),
    (ValueError, "Output of subgraph must be", in_subgraph(lambda t: [t, 1])),
    (ValueError, "Repeat count must be >= 0", lambda x: ops.repeat(graph_of(lambda t: (t, t), x), -1)),
    (ValueError, "To repeat the subgraph", lambda x: ops.repeat(graph_of(lambda t: (t, t), x), 1)),
    (ValueError, "Too many inputs have been provided", lambda x: ops.call(graph_of(writes, x), x, x)),
    (
        ValueError,
        "The graph input tensor .* is not in the called graph",
        lambda x: ops.call(graph_of(writes, x), inputs_dict={x: x}),
    ),
    (
        ValueError,
        "Graph input tensor is specified twice",
        lambda x: ops.call(g := graph_of(writes, x), x, inputs_dict={g.inputs[0]: x}),
    ),
    (ValueError, "Not enough inputs have been provided", lambda x: ops.call(graph_of(writes, x))),
    (ValueError, "dtype of stream", lambda x: ops.host_store(popxl.d2h_stream((2,), popxl.int32), x)),
    (ValueError, "shape of stream", lambda x: ops.host_store(popxl.d2h_stream((3,), x.dtype), x)),
    (ValueError, "Entries must be a non-zero", lambda x: popxl.remote_buffer((2,), x.dtype, 0)),
    (
        ValueError,
        "Tensor t does not match buffer",
        lambda x: ops.remote_store(popxl.remote_buffer((3,), x.dtype), 0, x),
    ),
    (ValueError, "Stride must be", lambda x: x.ir.replica_grouping(stride=2)),
    (ValueError, "Group size must be", lambda x: x.ir.replica_grouping(group_size=2)),
    (ValueError, "Not a valid op", lambda x: ops.collectives.replicated_all_reduce(x, "sum")),
    (ValueError, "Weight decay requires weight", lambda x: ops.var_updates.adam_updater(x, x, weight_decay=0.1)),
    (ValueError, "Bias correction requires both", lambda x: ops.var_updates.adam_updater(x, x, time_step=x, beta1=0.9)),
    (ValueError, "AdaMax requires time_step", lambda x: ops.var_updates.adamax_updater(x, x)),
    (ValueError, "Reshape value cannot be 0", lambda x: x.reshape((0, 2))),
    (ValueError, "Could not infer the ipu", lambda x: ops.ipu_copy(x, 1)),
    (
        NotImplementedError,
        "A branch",
        lambda x: ops.conditional(popxl.constant(True), g := graph_of(writes, x), g, [x], [x]),
    ),
    (
        RuntimeError,
        "Trying to create a context with a Graph from a different Ir",
        lambda x: popxl.Ir().main_graph.__enter__(),
    ),
    (PopartError, "np broadcasting failed", lambda x: x + popxl.constant(1)),
    (PopartError, "np broadcasting failed", lambda x: x * [1, 2, 3]),
    (PopartError, "CallOp input", lambda x: ops.call(graph_of(writes, x), x[:1])),
    (PopartError, "LoopOp output", lambda x: ops.repeat(graph_of(lambda t: t[0], x), 2, x)),
    (PopartError, "Invalid 'step'", lambda x: ops.slice(x, step=2)),
    (PopartError, "A result of .* cannot be written in place", lambda x: ops.add_(x, popxl.constant([[1.0], [2.0]]))),
    (PopartError, ".*updates do not broadcast", lambda x: ops.var_updates.accumulate_(x, x[0])),
    (PopartError, "Neg of popxl.dtypes.complex64 is not supported", lambda x: -popxl.constant(np.complex64(1))),
    (PopartError, "Init of popxl.dtypes.complex64 is not supported", lambda x: ops.init((), popxl.complex64)),
]


@pytest.mark.parametrize(("kind", "message", "mistake"), ERRORS, ids=[message for _, message, _ in ERRORS])
def test_errors(ir, kind, message, mistake):
    with pytest.raises(kind, match=f"^{message}"):
        mistake(popxl.variable([1.0, 2.0]))
    assert popxl.gcg() is ir.main_graph


def test_an_op_that_is_refused_leaves_no_trace(ir):
    x = popxl.variable(np.ones((2, 3)))
    with pytest.raises(PopartError):
        x @ x
    assert (op_types(ir.main_graph), ir.main_graph.tensors) == ([], (x,))


def test_ops_need_a_graph():
    with pytest.raises(RuntimeError, match=r"^Trying to access a graph"):
        popxl.constant(1)
