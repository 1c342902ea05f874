"""Optimizers: their hyper-parameters and options. The arithmetic is in ir/passes."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from tilestep import _core

from ._arguments import checked, real, tensor_ids
from ._enums import AdamMode, AdaptiveMode, DataType, SGDAccumulatorAndMomentum, WeightDecayMode
from ._errors import popart_exception
from ._logging import getLogger
from ._tensor_info import dtype_of

__all__ = [
    "SGD",
    "Adam",
    "Adaptive",
    "ClipNormSettings",
    "ConstSGD",
    "Optimizer",
    "OptimizerValue",
    "OptimizerValueMap",
]


class OptimizerValue:
    """A hyper-parameter. One that is not constant can be changed by `updateOptimizerFromHost`."""

    def __init__(self, val: float | tuple[float, bool] = 0.0, isConst: bool = True) -> None:
        value, constant = val if isinstance(val, tuple) else (val, isConst)
        self._value, self._constant = float(np.float32(real(value))), bool(constant)

    def val(self) -> float:
        return self._value

    def isConst(self) -> bool:
        return self._constant

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OptimizerValue) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"OptimizerValue({self._value}, {self._constant})"


Values = Mapping[str, tuple[float, bool] | OptimizerValue]


class OptimizerValueMap:
    """One hyper-parameter. As in PopART, Python sees only its default."""

    def __init__(self, default: OptimizerValue) -> None:
        self._default = default

    def getDefault(self) -> OptimizerValue:
        return self._default


@dataclass
class ClipNormSettings:
    """Scales a group of gradients down together if their L2 norm exceeds `maxNorm`."""

    weightIds: list[str]
    maxNorm: float
    _all_weights: bool = False

    def __post_init__(self) -> None:
        self.weightIds, self.maxNorm = tensor_ids(self.weightIds, "weightIds"), real(self.maxNorm)
        if not self.maxNorm >= 0:
            raise popart_exception(f"The maxNorm of ClipNormSettings is {self.maxNorm:g}, but cannot be negative")

    @staticmethod
    def clipWeights(weightIds: list[str], maxNorm: float, /) -> "ClipNormSettings":
        return ClipNormSettings(weightIds, maxNorm)

    @staticmethod
    def clipAllWeights(maxNorm: float, /) -> "ClipNormSettings":
        return ClipNormSettings([], maxNorm, _all_weights=True)


# How messages name the hyper-parameters that may not be negative.
_WORDS = {
    "learningRate": "learning rate",
    "weightDecay": "weight decay",
    "momentum": "momentum",
    "dampening": "dampening",
    "beta1": "beta1",
    "beta2": "beta2",
    "alpha": "alpha",
    "eps": "eps",
    "maxWeightNorm": "max weight norm",
}


def _default_key(name: str) -> str:
    return name if name == "nesterov" else f"default{name[0].upper()}{name[1:]}"


def _state_dtype(data_type: DataType, what: str) -> np.dtype[Any] | None:
    """None leaves the choice to the optimizer."""
    if checked(data_type, DataType, what) not in (DataType.UNDEFINED, DataType.FLOAT, DataType.FLOAT16):
        raise popart_exception(f"Unsupported {what} {data_type.name}. Optimizer state is FLOAT or FLOAT16.")
    return None if data_type is DataType.UNDEFINED else dtype_of(data_type)


class Optimizer:
    """The base of SGD, Adam and Adaptive."""

    _FAMILY: ClassVar[str]
    _DEFAULTS: ClassVar[dict[str, float]]

    def __init__(self, values: Values, clipping: Iterable[ClipNormSettings], **options: Any) -> None:
        given = self._parsed(values, [*map(_default_key, self._DEFAULTS), "lossScaling"])
        self._loss_scaling = given.get("lossScaling", OptimizerValue(1.0))
        self._defaults = {
            name: given.get(_default_key(name), OptimizerValue(default)) for name, default in self._DEFAULTS.items()
        }
        self._check(self._defaults | {"lossScaling": self._loss_scaling})
        self._specific: dict[str, dict[str, OptimizerValue]] = {}
        self._clipping = [checked(group, ClipNormSettings, "each of clip_norm_settings") for group in clipping]
        self._options = options
        self._dtypes = {name: _state_dtype(value, name) for name, value in options.items() if name.endswith("_type")}

    def insertSpecific(self, weightId: str, values: Values, /) -> None:
        """Overrides hyper-parameters for one weight."""
        if checked(weightId, str, "weightId") in self._specific:
            raise popart_exception(
                f"Attempt to insert specific value for optimization Tensor {weightId} failed as there is already a "
                "specific value for it."
            )
        own = self._defaults | self._parsed(values, list(self._DEFAULTS))
        self._check(own)
        self._specific[weightId] = own

    def getLossScalingVal(self) -> float:
        return self._loss_scaling.val()

    def learningRates(self) -> OptimizerValueMap:
        return self._values_of("learningRate")

    def weightDecays(self) -> OptimizerValueMap:
        return self._values_of("weightDecay")

    def _values_of(self, name: str) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults[name])

    def _rule(self) -> dict[str, Any]:
        """The fields of `_core.Optimizer` that tell this family's modes apart."""
        raise NotImplementedError

    def _native(self) -> _core.Optimizer:
        def parameters(values: dict[str, OptimizerValue]) -> dict[str, _core.HyperParameter]:
            return {name: _core.HyperParameter(value.val(), value.isConst()) for name, value in values.items()}

        return _core.Optimizer(
            defaults=parameters(self._defaults | {"lossScaling": self._loss_scaling}),
            specific={weight: parameters(own) for weight, own in self._specific.items()},
            clipping=[
                _core.ClipGroup(None if group._all_weights else group.weightIds, group.maxNorm)
                for group in self._clipping
            ],
            l2_regularization=self._options.get("weight_decay_mode") is WeightDecayMode.L2Regularization,
            accumulator_type=self._dtypes["accum_type"],
            state_types=[self._dtypes.get(f"accl{index}_type") for index in (1, 2, 3)],
            **self._rule(),
        )

    def _check_replacement(self, new: "Optimizer") -> None:
        """Only the values that are not constant may change."""

        def refuse(reason: str) -> NoReturn:
            raise popart_exception(f"New optimizer is not a valid replacement. {reason}.")

        if new._FAMILY != self._FAMILY:
            refuse(f"It is {new._FAMILY}, and the session's is {self._FAMILY}")
        if new._options != self._options:
            refuse("Its mode or its data types differ")
        if new._clipping != self._clipping:
            refuse("The clip norm settings should not be changed")
        if new._specific.keys() != self._specific.keys():
            refuse("Other weights have specific values")
        pairs = [("lossScaling", self._loss_scaling, new._loss_scaling)]
        pairs += [(_default_key(name), old, new._defaults[name]) for name, old in self._defaults.items()]
        for weight, own in self._specific.items():
            pairs += [(f"{name} of {weight}", old, new._specific[weight][name]) for name, old in own.items()]
        for what, before, after in pairs:
            if before.isConst() != after.isConst():
                refuse(f"The constness of {what} can not be changed")
            if before.isConst() and before != after:
                refuse(f"{what} is constant at {before.val():g}, and can not become {after.val():g}")

    def _parsed(self, values: Values, keys: list[str]) -> dict[str, OptimizerValue]:
        parsed = {}
        for key, value in checked(values, dict, "the hyper-parameters").items():
            if key not in keys:
                raise popart_exception(
                    f'Invalid key for {self._FAMILY}, "{key}", the allowed keys are ({", ".join(keys)})'
                )
            if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], numbers.Real | np.ndarray):
                value = OptimizerValue(value)
            if not isinstance(value, OptimizerValue):
                raise popart_exception(
                    f"Invalid type for {key}'s value in OptimizerValue dictionary. Give a (value, isConst) tuple."
                )
            parsed[key] = value
        return parsed

    def _check(self, values: dict[str, OptimizerValue]) -> None:
        for name, value in values.items():
            if math.isnan(value.val()):
                raise popart_exception(f"The {name} of {self._FAMILY} is not a number")
            if name == "lossScaling" and value.val() == 0:
                raise popart_exception("Loss scaling cannot be 0")
            if name in _WORDS and value.val() < 0:
                raise popart_exception(f"Negative {_WORDS[name]} ({value.val():g}) in {self._FAMILY}")
            if name == "learningRate" and value == OptimizerValue(0.0):
                raise popart_exception(f"Constant, zero learning rate in {self._FAMILY}")


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum, dampening and weight decay."""

    _FAMILY = "SGD"
    _DEFAULTS: ClassVar = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "momentum": 0.0,
        "dampening": 0.0,
        "velocityScaling": 1.0,
        "nesterov": 0.0,
    }

    def __init__(
        self,
        pyd: Values,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        accumulatorAndMomentum: SGDAccumulatorAndMomentum = SGDAccumulatorAndMomentum.Combined,
        accumType: DataType = DataType.UNDEFINED,
        accl1Type: DataType = DataType.UNDEFINED,
        debugContext: object = "sgd",
    ) -> None:
        super().__init__(
            pyd,
            clip_norm_settings,
            mode=checked(accumulatorAndMomentum, SGDAccumulatorAndMomentum, "accumulatorAndMomentum"),
            accum_type=accumType,
            accl1_type=accl1Type,
        )

    def momentums(self) -> OptimizerValueMap:
        return self._values_of("momentum")

    def dampenings(self) -> OptimizerValueMap:
        return self._values_of("dampening")

    def velocityScalings(self) -> OptimizerValueMap:
        return self._values_of("velocityScaling")

    def nesterov(self) -> OptimizerValueMap:
        return self._values_of("nesterov")

    def _rule(self) -> dict[str, Any]:
        combined = self._options["mode"] is SGDAccumulatorAndMomentum.Combined
        return {"rule": _core.UpdateRule.Sgd, "combined_velocity": combined}

    def _check(self, values: dict[str, OptimizerValue]) -> None:
        super()._check(values)
        if values["velocityScaling"].val() <= 0:
            raise popart_exception(f"Non-positive velocity scaling ({values['velocityScaling'].val():g}) in SGD")
        if values["nesterov"].val() and values["dampening"].val():
            raise popart_exception(
                f"When enable nesterov momentum, the dampening must be 0, not {values['dampening'].val():g}"
            )


class ConstSGD(SGD):
    """SGD without momentum, whose hyper-parameters are all constant."""

    def __init__(
        self,
        learning_rate: float,
        weight_decay: float = 0.0,
        loss_scaling: float = 1.0,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        values = {"defaultLearningRate": learning_rate, "defaultWeightDecay": weight_decay, "lossScaling": loss_scaling}
        super().__init__({key: OptimizerValue(value) for key, value in values.items()}, clip_norm_settings)


class Adam(Optimizer):
    """Adam, AdamW, AdaMax and Lamb."""

    _FAMILY = "Adam"
    _DEFAULTS: ClassVar = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "beta1": 0.9,
        "beta2": 0.999,
        "eps": 1e-6,
        "maxWeightNorm": 10.0,
    }

    def __init__(
        self,
        values: Values,
        mode: AdamMode = AdamMode.Adam,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        accum_type: DataType = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        scaled_optimizer_state: bool = False,
        debugContext: object = "adam",
    ) -> None:
        if "maxWeightNorm" in checked(values, dict, "the hyper-parameters"):
            getLogger().warn("The key maxWeightNorm is deprecated. Use defaultMaxWeightNorm.")
            values = {"defaultMaxWeightNorm" if key == "maxWeightNorm" else key: each for key, each in values.items()}
        super().__init__(
            values,
            clip_norm_settings,
            mode=checked(mode, AdamMode, "mode"),
            weight_decay_mode=checked(weight_decay_mode, WeightDecayMode, "weight_decay_mode"),
            accum_type=accum_type,
            accl1_type=accl1_type,
            accl2_type=accl2_type,
            scaled_state=bool(scaled_optimizer_state),
        )

    def beta1s(self) -> OptimizerValueMap:
        return self._values_of("beta1")

    def beta2s(self) -> OptimizerValueMap:
        return self._values_of("beta2")

    def epss(self) -> OptimizerValueMap:
        return self._values_of("eps")

    def maxWeightNorms(self) -> OptimizerValueMap:
        return self._values_of("maxWeightNorm")

    def _rule(self) -> dict[str, Any]:
        mode = self._options["mode"].name
        return {"rule": _core.UpdateRule[mode.removesuffix("NoBias")], "bias_correction": not mode.endswith("NoBias")}


class Adaptive(Optimizer):
    """AdaGrad, RMSProp, centred RMSProp and AdaDelta."""

    _FAMILY = "Adaptive"
    _DEFAULTS: ClassVar = {"learningRate": 0.01, "weightDecay": 0.0, "alpha": 0.99, "momentum": 0.0, "eps": 1e-6}

    def __init__(
        self,
        values: Values,
        mode: AdaptiveMode = AdaptiveMode.RMSProp,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        accum_type: DataType = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        accl3_type: DataType = DataType.UNDEFINED,
        rmsprop_tf_variant: bool = False,
        debugContext: object = "adaptive",
    ) -> None:
        if rmsprop_tf_variant and mode not in (AdaptiveMode.RMSProp, AdaptiveMode.CenteredRMSProp):
            raise popart_exception("The rmspropTFVariant parameter is only valid with RMSProp optimizers.")
        super().__init__(
            values,
            (),
            mode=checked(mode, AdaptiveMode, "mode"),
            weight_decay_mode=checked(weight_decay_mode, WeightDecayMode, "weight_decay_mode"),
            accum_type=accum_type,
            accl1_type=accl1_type,
            accl2_type=accl2_type,
            accl3_type=accl3_type,
            tf_variant=bool(rmsprop_tf_variant),
        )

    def alphas(self) -> OptimizerValueMap:
        return self._values_of("alpha")

    def momentums(self) -> OptimizerValueMap:
        return self._values_of("momentum")

    def epss(self) -> OptimizerValueMap:
        return self._values_of("eps")

    def _rule(self) -> dict[str, Any]:
        rule = _core.UpdateRule[self._options["mode"].name.replace("RMS", "Rms")]
        return {"rule": rule, "tensor_flow_variant": self._options["tf_variant"]}
