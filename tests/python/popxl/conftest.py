import pytest

import popxl
import tilestep


@pytest.fixture(params=["interp", "emu"])
def backend(request):
    with tilestep.configure(backend=request.param):
        yield request.param


@pytest.fixture
def ir():
    """An Ir whose main graph is current."""
    ir = popxl.Ir()
    with ir.main_graph:
        yield ir
