"""PopDist, which tells a program about its launch as several processes. One process emulates all replicas here."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

_T = TypeVar("_T")


def init() -> None:
    """There are no other processes to meet."""


def synchronize() -> None:
    """There are no other processes to wait for."""


def execute_on_instances(
    instances: Collection[int], function: Callable[..., _T], *args: Any, **kwargs: Any
) -> _T | None:
    return function(*args, **kwargs) if getInstanceIndex() in instances else None


def isPopdistEnvSet() -> bool:
    return False


def getInstanceIndex() -> int:
    return 0


def getNumInstances() -> int:
    return 1


def getNumLocalReplicas() -> int:
    return 1


def getNumTotalReplicas() -> int:
    return 1


def getReplicaIndexOffset() -> int:
    return 0


def getNumIpusPerReplica() -> int:
    return 1


def checkNumIpusPerReplica(expected: int) -> bool:
    """Without a launch, there is no number for it to contradict."""
    return True


def getDeviceId(ipus_per_replica: int = 0) -> int:
    raise RuntimeError("No launch has set a device aside. Use DeviceManager.acquireAvailableDevice.")
