import runpy

import pytest

from manual import ROOT


@pytest.fixture(params=["interp", "emu"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def decoder():
    example = runpy.run_path(str(ROOT / "examples/language_model.py"))
    return example["Decoder"](example["Sizes"](), has_weights=True).build()
