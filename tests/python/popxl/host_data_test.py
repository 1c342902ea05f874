"""Dtypes, arrays and seeds on the host."""

import copy

import numpy as np
import pytest

import popxl
from popxl import fp8_utils
from popxl.utils import table_to_string, to_numpy
from popxl_support import floats


def test_dtypes():
    for dtype in popxl.testing.get_all_dtypes():
        aliases = (dtype.name, dtype.as_numpy(), np.zeros(1, dtype.as_numpy()))
        assert all(popxl.dtype.as_dtype(alias) is dtype is copy.deepcopy(dtype) for alias in aliases)
    assert [popxl.dtype.as_dtype(given) for given in (bool, float, "half")] == [popxl.bool, popxl.float32, popxl.half]
    assert [dtype.name for dtype in popxl.testing.get_all_int_dtypes(False)] == ["uint8", "uint16", "uint32", "uint64"]
    float8 = popxl.float8_152
    assert (float8.is_floating_point, float8.is_signed, float8.is_int, float8.is_complex) == (True, True, False, False)
    with pytest.raises(ValueError, match="did you mean 'float32'"):
        popxl.dtype.from_name("flaot32")


def test_to_numpy():
    assert [to_numpy(x).dtype for x in (1, [1.0], np.uint64(1), True)] == [np.int32, np.float32, np.uint32, bool]
    assert [to_numpy(1, downcast=False).dtype, to_numpy(1, popxl.float64).dtype] == [np.int64, np.float64]
    array = floats(2)
    assert (to_numpy(array, copy=False) is array, to_numpy(array) is array) == (True, False)
    assert to_numpy([1, 1000], popxl.float8_143, log2_scale=1, nan_on_overflow=False).view("u1").tolist() == [
        0x48,
        0x7F,
    ]


@pytest.mark.parametrize(
    ("dtype", "largest", "least"), [(popxl.float8_143, 240, 2**-10), (popxl.float8_152, 57344, 2**-17)]
)
def test_float8_on_the_host(dtype, largest, least):
    values = [largest, least, -0.0, 2 * largest, np.inf]
    codes = [fp8_utils.host_pow2scale_cast_to_fp8(values, dtype, 0, nan) for nan in (True, False)]
    assert [each.view("u1").tolist() for each in codes] == [[0x7F, 1, 0, 0x80, 0x80], [0x7F, 1, 0, 0x7F, 0x80]]
    assert fp8_utils.host_pow2scale_cast_from_fp8(codes[0], popxl.float32, -1)[:2].tolist() == [largest / 2, least / 2]
    assert fp8_utils.host_fp8_mse_scale_pb([largest * 8, least * 8], dtype) == -3


def test_seeds():
    seeds = popxl.create_seeds(3, 4, batches_per_step=2, replicas=3)
    draws = np.random.default_rng(7).integers(0, 2**64, (2, 3), np.uint64)
    assert (seeds.shape, seeds.dtype) == ((2, 3, 2), np.uint32)
    assert popxl.random_seed.two_uint32_to_uint64(*seeds[1, 2]) == draws[1, 2]
    assert popxl.random_seed.uint64_to_two_uint32(5 * 2**32 + 6) == (5, 6)


def test_table_to_string():
    assert table_to_string([["a", "bb"], [100, 2]]) == "a   | bb\n--------\n100 | 2 "
