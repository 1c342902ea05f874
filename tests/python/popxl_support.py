"""Shorthands for the tests of PopXL."""

import numpy as np

import popxl
from popxl import ops


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def store(t):
    stream = popxl.d2h_stream(t.shape, t.dtype)
    ops.host_store(stream, t)
    return stream


def run(build, *arrays, replicas=1, io_tiles=0):
    """Streams `arrays` into `build`, in sequence, and returns what it does. With replicas, both have that axis."""
    ir = popxl.Ir(replicas)
    ir._pb_ir.getSessionOptions().numIOTiles = io_tiles
    arrays = [np.asarray(array) for array in arrays]
    with ir.main_graph, popxl.in_sequence():
        inputs = {popxl.h2d_stream(a.shape[replicas > 1 :], popxl.dtype.as_dtype(a)): a for a in arrays}
        results = build(*map(ops.host_load, inputs))
        streams = [store(t) for t in ([results] if isinstance(results, popxl.Tensor) else results)]
    with popxl.Session(ir, "ipu_model") as session:
        outputs = session.run(inputs)
    return outputs[streams[0]] if isinstance(results, popxl.Tensor) else [outputs[stream] for stream in streams]


def assert_matches(actual, expected, tolerance=1e-5):
    """Equal shapes and close values, for an array or a sequence of them."""
    if isinstance(actual, list):
        for one, other in zip(actual, expected, strict=True):
            assert_matches(one, other, tolerance)
        return
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def op_types(graph):
    return [op.opType() for op in graph._pb_graph.getOpSchedule()]
