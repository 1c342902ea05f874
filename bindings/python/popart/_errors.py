"""PopART's exceptions. Programs match the start of their messages, so nothing is ever put in front of one."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilestep import _core

__all__ = [
    "OutOfMemoryException",
    "popart_exception",
    "popart_internal_exception",
    "popart_runtime_error",
    "poplar_application_runtime_error",
    "poplar_exception",
    "poplar_recoverable_runtime_error",
    "poplar_runtime_error",
    "poplar_system_runtime_error",
    "poplar_unknown_runtime_error",
    "poplar_unrecoverable_runtime_error",
    "poplibs_exception",
]


class popart_exception(Exception):
    """A model, an option or a call that PopART refuses."""


class popart_runtime_error(popart_exception):
    """A session was used wrongly, or its program failed."""


class popart_internal_exception(popart_exception):
    pass


class OutOfMemoryException(popart_exception):
    """The program does not fit in tile memory."""

    def __init__(self, e: object, profile_path: str = "") -> None:
        super().__init__(str(e))
        self._profile_path = profile_path

    def getSummaryReport(self) -> str:
        return str(self)

    def getProfilePath(self) -> str:
        """The memory profile, if `autoReport` asked for one."""
        return self._profile_path


class poplar_exception(Exception):
    pass


class poplar_runtime_error(poplar_exception):
    pass


class poplar_application_runtime_error(poplar_runtime_error):
    pass


class poplar_system_runtime_error(poplar_runtime_error):
    pass


class poplar_recoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unrecoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unknown_runtime_error(poplar_system_runtime_error):
    pass


class poplibs_exception(Exception):
    pass


# PopART's words for what the passes refuse, by the refusal's kind. The fields are its facts.
_WORDS = {
    "period": "Return period must be a factor of the number of micro-batches, but that of '{}' is {}",
    "unknown_output": "Anchor tensor `{}' not in Ir Tensors. No op of this session makes it{}",
    "unknown_loss": "Could not find loss tensor '{}' in the main graph{}",
    "loss_type": "Loss tensor, '{}', must be a scalar tensor of a floating-point type, but is {}",
    "mixed_recomputation": (
        "A mixture of auto and manual recomputation is not supported: drop the tags or autoRecomputation"
    ),
    "recomputation_without_pipeline": (
        "Invalid RecomputationType::Pipeline without pipelining: enable that, or choose another type"
    ),
    "weight_on_two_ipus": (
        "Can not copy variable tensor {} between virtual graphs when pipelining: put {} and {} on one IPU"
    ),
    "no_ipus": (
        "SessionOptions flag virtualGraphMode is VirtualGraphMode::Manual, but no Ops have been annotated with "
        "virtual graph information. Annotate them, or choose the mode Auto."
    ),
    "some_ipus": "Either all Ops must have their virtual graph ids set, or none must. These have none: {}",
    "negative_ipu": "{} has been assigned to an invalid virtual graph: ids start at 0",
    "some_stages": "Only some ops have had their pipeline stage set. Set it on all or on none. These have none: {}",
    "stage_on_two_ipus": (
        "Ops {} have the same pipeline stage {}, but different virtual graph ids, {} and {}. A stage has one IPU."
    ),
    "stage_order": (
        "Tensor {} is consumed in an earlier pipeline stage than it is produced: {} makes it in stage {}, and {} "
        "uses it in stage {}. Give the ops pipeline stages that ascend with the data."
    ),
    "phase_out_of_range": "[StreamingMemory] Maximum phase is {}, but {} has phase {}",
    "phase_on_wrong_ipu": (
        "[StreamingMemory] Op {} on IPU {} has the inconsistent execution phase {}, whose IPU is {} modulo the stages"
    ),
    "small_batch": "Batch axis: that of '{}' has size {}, which is smaller than the batch serialization factor {}",
    "indivisible_product": "For matrix multiplication: {}, the dimension of size {} must be divisible by factor {}",
    "unmergeable_update": "The update of '{}' is not a VarUpdateOp supported in Merge Pattern: only SGD's can merge",
    "unknown_tracked": "[PreAutomaticLossScale] Some of the tensors in toTrackTensors have no gradient: '{}'",
    "tracked_type": "[AutomaticLossScale transform] Unsupported data type: the gradient of '{}' is {}, not float16",
    "nothing_tracked": "[AutomaticLossScale transform] No tracked gradient tensors of type fp16 were found",
}


@contextmanager
def translated() -> Iterator[None]:
    """Raises Tilestep's own errors as PopART's."""
    try:
        yield
    except _core.Disagreement:  # It has no counterpart, and a program that catches PopART's errors must not hide it.
        raise
    except _core.OutOfMemory as error:
        raise OutOfMemoryException(error) from None
    except _core.Refusal as error:
        refusal = vars(error)
        raise popart_exception(_WORDS[refusal["kind"]].format(*refusal["facts"])) from None
    except _core.Error as error:
        raise popart_exception(str(error)) from None


def unsupported(what: str, advice: str) -> popart_exception:
    """The error for a feature of PopART that Tilestep lacks, and that it would be wrong to ignore."""
    return popart_exception(f"{what} is not supported by Tilestep. {advice}")
