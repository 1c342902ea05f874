"""Telling a lack of memory on this computer from a fault, and from a program that does not fit the tiles."""

_WORDS = "this computer ran out of memory"


def out_of_host_memory(error: MemoryError) -> str:
    """The extension's own errors say so already, NumPy's give only a size, and Python's are empty."""
    detail = str(error)
    return detail if detail.startswith(_WORDS) else f"{_WORDS} ({detail})" if detail else _WORDS
