import pytest

from traces import handmade


@pytest.fixture
def toy(tmp_path):
    """A profile of two runs, of 175 and 405 cycles."""
    return handmade.write(tmp_path / "toy", handmade.toy_program(), handmade.ONE_COPY, handmade.THREE_COPIES)


@pytest.fixture
def misfit(tmp_path):
    """The profile of a program that overflows two tiles."""
    return handmade.write(tmp_path / "misfit", handmade.toy_program(tile_bytes=700))
