"""The prefixes of the ids that sessions make up. A tensor's id follows each, as in "Gradient___input"."""

from collections.abc import Callable

_HYPERPARAMETERS = {
    "AdamBeta1": "adamBeta1",
    "AdamBeta2": "adamBeta2",
    "AdamEps": "adamEps",
    "DampeningScaleFactor1": "dampeningScaleFactor1",
    "LearningRate": "learningRate",
    "LossScaling": "lossScaling",
    "MaxWeightNorm": "maxWeightNorm",
    "ScaledLearningRate0": "scaledLearningRate0",
    "ScaledLearningRate1": "scaledLearningRate1",
    "ScaledMomentum1": "scaledMomentum1",
    "ScaledWeightDecay1": "scaledWeightDecay1",
    "Step": "step",
    "WeightDecay": "weightDecay",
    "WeightDecayScaleFactor0": "weightDecayScaleFactor0",
}

PREFIXES = {
    "Accl": "Accl___",
    "Accl1": "Accl1___",
    "Accl2": "Accl2___",
    "Accl3": "Accl3___",
    "AcclFinalOut": "AcclOutOfAcclUpdate___",
    "AcclToReduce": "AcclIntoReduce___",
    "AcclToUpdate": "AcclIntoUpdate___",
    "Accum": "Accum___",
    "AdamUpdater": "AdamUpdater___",
    "AutomaticLossScale": "AutomaticLossScaleProxy___",
    "FinalReducedGrad": "FinalReducedGradient___",
    "Gradient": "Gradient___",
    "LambR1Sq": "LambR1Sq___",
    "LambR2Sq": "LambR2Sq___",
    "LossScaling": "lossScaling_",
    "RandomSeed": "randomSeed___",
    "RemoteArg": "RemoteArg___",
    "Restored": "Restored___",
    "SeedModifier": "seedModifier___",
    "Stashed": "Stashed___",
    "Step": "Step___",
    "UpdatedVar": "UpdatedVar___",
} | {
    scope + name: f"{stem}___{scope.lower()}___"
    for name, stem in _HYPERPARAMETERS.items()
    for scope in ("Default", "Specific")
}


def _getter(prefix: str) -> Callable[[], str]:
    return lambda: prefix


GETTERS = {f"reserved{name}Prefix": _getter(prefix) for name, prefix in PREFIXES.items()}
"""The package's functions `reservedGradientPrefix` and so on."""

_STATE = ("Accl", "Accl1", "Accl2", "Accl3", "Accum", "Step")


def split_state_id(tensor_id: str) -> tuple[str, str] | None:
    """The kind and the weight of an id of optimizer state: ("Accl1", "w") for "Accl1___w"."""
    kind, separator, weight = tensor_id.partition("___")
    return (kind, weight) if separator and kind in _STATE else None
