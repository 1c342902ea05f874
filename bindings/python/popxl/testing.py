"""Lists of element types, for parametrised tests."""

from popxl.dtypes import dtype

__all__ = ["get_all_dtypes", "get_all_int_dtypes"]


def get_all_dtypes() -> list[dtype]:
    return list(dtype._all.values())


def get_all_int_dtypes(include_signed: bool = True, include_unsigned: bool = True) -> list[dtype]:
    return [d for d in get_all_dtypes() if d.is_int and (include_signed if d.is_signed else include_unsigned)]
