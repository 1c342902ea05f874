__all__ = ["UndefinedValue"]


class UndefinedValue(Exception):
    """Something, such as the IPU of a tensor that no op touches, has no value yet."""
