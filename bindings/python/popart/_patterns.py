"""PopART's graph rewrites. All but SoftmaxGradDirect keep the results, so only that one has an effect here."""

from collections.abc import Iterable
from typing import Any

from tilestep._names import did_you_mean

from ._arguments import tensor_ids
from ._enums import PatternsLevel
from ._errors import popart_exception

__all__ = ["Patterns"]

# The patterns that each level adds to the one before it.
_LEVELS = {
    PatternsLevel.NoPatterns: "",
    PatternsLevel.Minimal: """
        AbsGradOp AdamDecompose AdaptiveDecompose AllReduceToIdentity
        Atan2Arg0GradOp Atan2Arg1GradOp ContiguateIpuCopyIndices ConvDataGrad
        ConvFlipWeightsGradOp ConvTranspose CosGradOp CoshOp DepthToSpaceOp DivArg0GradOp DivArg1GradOp ExpGradOp
        Expm1GradOp FmodArg0GradOp GemmDecomposition Log1pGradOp LogGradOp LogSoftmaxOp LoopScanOut MatMulLhsGradOp
        MatMulOp MatMulRhsGradOp MulArgGradOp OpToReshape PackedDataBlock PowArg0GradOp PowArg1GradOp
        RandomNormalLikeOp RandomUniformLikeOp ReciprocalGradOp ScanToLoop SequenceExpander SGD0Decompose
        SGD1Decompose SGD2Decompose SinGradOp SpaceToDepthOp SplitGradOpToConcat SplitOp SqrtGradOp
        SubtractArg1GradOp TanToSinOverCos UpsampleToResize ZerosLikeOp
    """,
    PatternsLevel.Default: """
        ConvFlipWeightsDoubleFlip DecomposeBinaryConstScalar ExpandCast InPlace LambSerialisedWeight LSTMOp
        NegativeOneScale NlllWithSoftmaxGradDirect OpToIdentity PadSum PostNRepl PreUniRepl
        RemoveUnnecessaryLossGradCast SliceOp SoftmaxGradDirect SparseAccumulate SumToAdd TransposeToIdentityOrReshape
        ViewSimplify
    """,
    PatternsLevel.All: """
        InitAccumulate Slice2SliceSubsample SplitGather TiedGather TiedGatherAccumulate UpdateInplacePrioritiesForIpu
    """,
}
ATTENTION_DROPOUT = "DisableAttnDropoutBwd"
"""Graphcore's BERT adds this one. It changes gradients, so a session refuses it."""


def pattern_key(name: str) -> str:
    """PopART spells its pattern names inconsistently, in their case and in their endings."""
    return name.lower().removesuffix("pattern").removesuffix("op")


_NAMES = {pattern_key(name): name for names in (*_LEVELS.values(), ATTENTION_DROPOUT) for name in names.split()}


def _canonical(name: str) -> str:
    if pattern_key(name) not in _NAMES:
        raise popart_exception(f"Unrecognised pattern name '{name}'{did_you_mean(name, _NAMES.values())}")
    return _NAMES[pattern_key(name)]


def _no_attribute(name: str) -> AttributeError:
    return AttributeError(f"'Patterns' object has no attribute '{name}'{did_you_mean(name, _NAMES.values())}")


class Patterns:
    """A set of patterns, from a level or a list of names. Each pattern is also a boolean attribute."""

    __slots__ = ("_enabled",)
    _enabled: set[str]

    def __init__(
        self, level: PatternsLevel | Iterable[str] = PatternsLevel.Default, *, patterns: Iterable[str] | None = None
    ) -> None:
        given = level if patterns is None else patterns
        if isinstance(given, PatternsLevel):
            given = [name for lower, names in _LEVELS.items() if lower.value <= given.value for name in names.split()]
        self._enabled = {_canonical(name) for name in tensor_ids(given, "the patterns")}

    def enablePattern(self, name: str, enable: bool, /) -> "Patterns":
        (self._enabled.add if enable else self._enabled.discard)(_canonical(name))
        return self

    def isPatternEnabled(self, name: str, /) -> bool:
        return _canonical(name) in self._enabled

    def enableRuntimeAsserts(self, enable: bool, /) -> "Patterns":
        """PopART asserts that its mandatory patterns are on. Tilestep needs none of them."""
        return self

    def __getattr__(self, name: str) -> bool:
        if pattern_key(name) not in _NAMES:
            raise _no_attribute(name)
        return self.isPatternEnabled(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            object.__setattr__(self, name, value)
        elif pattern_key(name) in _NAMES:
            self.enablePattern(name, value)
        else:
            raise _no_attribute(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and self._enabled == other._enabled

    def __repr__(self) -> str:
        return " ".join(sorted(self._enabled))
