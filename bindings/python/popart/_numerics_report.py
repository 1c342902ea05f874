"""A comparison of two trainings."""

import math

import numpy as np

from ._errors import popart_exception
from ._initializers import array_of
from ._model import ModelSource, load_model

__all__ = ["NumericsReport"]


class NumericsReport:
    """Compares the weight updates of two trainings, A and B, from the models before (0) and after (1) each."""

    def __init__(self, A0: ModelSource, A1: ModelSource, B0: ModelSource, B1: ModelSource) -> None:
        a0, a1, b0, b1 = (
            {tensor.name: array_of(tensor).astype(np.float64) for tensor in load_model(source).graph.initializer}
            for source in (A0, A1, B0, B1)
        )
        self._errors = {}
        for name, start in sorted(a0.items()):
            if any(name not in other or other[name].shape != start.shape for other in (a1, b0, b1)):
                raise popart_exception(f"The weight '{name}' is not in all four models with the same shape")
            a, b = a1[name] - start, b1[name] - b0[name]
            self._errors[name] = float(np.sum((a - b) ** 2) / (math.sqrt(np.sum(a**2) * np.sum(b**2)) + 1e-8))

    def getRelativeErrors(self) -> dict[str, float]:
        return dict(self._errors)

    def report(self, weightId: str, /) -> str:
        if weightId not in self._errors:
            raise popart_exception(f"No report available for {weightId}")
        return f"|dA - dB|^2 / (|dA||dB| + 1e-8)  = {self._errors[weightId]:g}"

    def fullReport(self) -> str:
        return "".join(f"\n{name} : \n{self.report(name)}" for name in self._errors)
