"""Every operator that works on float32 works on the other float types, and gives nearly the same values."""

import copy
import re

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnx_import.support import node_cases, prepare
from tilestep import backend

# These fix their dtypes, or are defined for float32 alone.
FIXED = re.compile(
    r"expanded|cast|quantize|qlinear|test_if|test_loop|test_scan|constant(ofshape|$)|bernoulli|melweight"
)


def cases():
    for name, (model, inputs, _) in node_cases().items():
        types = [value.type.tensor_type.elem_type for value in model.graph.input]
        if onnx.TensorProto.FLOAT in types and not FIXED.search(name) and backend.is_compatible(model):
            untyped = copy.deepcopy(model)
            for value in [*untyped.graph.input, *untyped.graph.output]:
                value.ClearField("type")
            yield name, untyped, inputs


def converted(arrays, source, target):
    with np.errstate(over="ignore"):
        return [x.astype(target) if x.dtype == source else x for x in arrays]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2**-9), (ml_dtypes.bfloat16, 2**-6), (np.float64, 1e-5)])
def test_other_float_types_agree_with_float32(dtype, tolerance):
    faults = []
    for name, model, inputs in cases():
        inputs = converted(inputs, np.float32, dtype)
        prepared = prepare(model)
        with np.errstate(over="ignore"):
            for actual, wide in zip(
                prepared.run(inputs), prepared.run(converted(inputs, dtype, np.float32)), strict=True
            ):
                expected = wide.astype(actual.dtype).astype(np.float64)
                largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                close = np.allclose(actual.astype(np.float64), expected, 0, tolerance * largest, equal_nan=True)
                is_statistic = name.startswith("test_layer_normalization") and actual.dtype == np.float32
                if not close or not (
                    is_statistic or actual.dtype == (dtype if wide.dtype == np.float32 else wide.dtype)
                ):
                    faults.append(name)
    assert not faults
