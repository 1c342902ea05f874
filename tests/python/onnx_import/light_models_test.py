"""The whole networks that come with the onnx package. Their weights are fills, so the files are small."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_import.support import TEST_DATA, assert_same
from tilestep import Session

MODELS = sorted((TEST_DATA / "light").glob("*.onnx"))


def test_there_are_nine():
    assert len(MODELS) == 9


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
@pytest.mark.parametrize("backend", ["interp", "emu"])
def test_it_gives_the_recorded_output(path, backend):
    session = Session(path, backend=backend)
    size = 3 * 224 * 224  # The recorded outputs are for this ramp.
    image = (np.arange(size) / size).astype(np.float32).reshape(1, 3, 224, 224)
    outputs = session.run({session.input_names[0]: image})
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    assert_same(list(outputs.values()), [expected], rtol=2e-3)
