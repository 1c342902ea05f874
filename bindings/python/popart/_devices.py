"""Devices. The CPU device is the interpreter; every other one, "hardware" included, is the emulator."""

import gc
import operator
import random
import weakref
from collections.abc import Mapping
from typing import Any

from tilestep._names import did_you_mean

from ._arguments import checked
from ._enums import DeviceConnectionType, DeviceSelectionCriterion, DeviceType, SyncPattern
from ._errors import popart_exception, poplar_exception
from ._option_rules import keys_of

__all__ = ["DeviceInfo", "DeviceManager", "syncPatternFromString", "syncPatternToString"]

# For each IPU version, the Tilestep preset that stands for it and the tiles of a whole chip.
_CHIPS = {"ipu1": ("mk1", 1216), "ipu2": ("mk2", 1472), "ipu21": ("c600", 1472)}
_WORKERS_PER_TILE = 6
_MODEL_TILES = 4

# The hardware is a pod of this many IPUs. Its devices are numbered as the vendor's are: every single IPU, then every
# aligned pair, and so on up to the whole pod.
_POD_IPUS = 256
_POD = [
    range(first, first + size)
    for size in (1 << power for power in range(_POD_IPUS.bit_length()))
    for first in range(0, _POD_IPUS, size)
]
_attached_hardware: "weakref.WeakSet[DeviceInfo]" = weakref.WeakSet()

_SYNC_PATTERNS = {
    "full": SyncPattern.Full,
    "singlePipeline": SyncPattern.SinglePipeline,
    "replicaAndLadder": SyncPattern.ReplicaAndLadder,
}


def syncPatternFromString(text: str, /) -> SyncPattern:
    if text not in _SYNC_PATTERNS:
        raise popart_exception(f"Unknown syncPattern setting: {text}{did_you_mean(text, _SYNC_PATTERNS)}")
    return _SYNC_PATTERNS[text]


def syncPatternToString(pattern: SyncPattern, /) -> str:
    return {value: text for text, value in _SYNC_PATTERNS.items()}[checked(pattern, SyncPattern, "pattern")]


class DeviceInfo:
    """A device that sessions can run on. `DeviceManager` makes them."""

    def __init__(
        self,
        kind: DeviceType,
        ipus: int,
        tiles: int,
        version: str = "ipu2",
        connection: DeviceConnectionType = DeviceConnectionType.Always,
        device_id: int = 0,
    ) -> None:
        checked(connection, DeviceConnectionType, "connectionType")
        if version not in _CHIPS:
            raise popart_exception(f"Invalid IPU version '{version}'. Use one of {', '.join(_CHIPS)}.")
        self._preset, whole_chip = _CHIPS[version]
        if ipus < 1 or not 0 <= operator.index(tiles) <= whole_chip:
            raise popart_exception(
                f"Invalid device of {ipus} IPUs with {tiles} tiles each. It needs at least one IPU, and an "
                f"{version} has at most {whole_chip} tiles."
            )
        self._type, self._ipus, self._version, self._connection, self._id = kind, ipus, version, connection, device_id
        self._tiles_asked = tiles or None  # None is the whole chip, whichever machine is emulated in the end.
        self._tiles = tiles or whole_chip
        self._attached = False

    @property
    def type(self) -> DeviceType:
        return self._type

    @property
    def id(self) -> int:
        return self._id

    @property
    def numIpus(self) -> int:
        return self._ipus

    @property
    def tilesPerIPU(self) -> int:
        return self._tiles

    @property
    def tilesPerIpu(self) -> int:
        return self._tiles

    @property
    def numWorkerContexts(self) -> int:
        return 1 if self._type is DeviceType.Cpu else _WORKERS_PER_TILE

    @property
    def ipuVersion(self) -> str:
        return self._version

    @property
    def version(self) -> str:
        """The driver's version, which only hardware has. The IPU model gives that of its IPU."""
        if self._type is DeviceType.IpuModel:
            return self._version
        return "1.0.0" if self._type is DeviceType.Ipu else f"<unknown-{self._type.name.lower()}>"

    @property
    def connectionType(self) -> DeviceConnectionType:
        return self._connection

    @property
    def driverIds(self) -> list[int]:
        return list(_POD[self._id]) if self._type is DeviceType.Ipu else []

    @property
    def isAttached(self) -> bool:
        return self._attached

    def attach(self) -> bool:
        """Returns False if another device of this process holds one of the IPUs."""
        if self._connection is DeviceConnectionType.Never:
            raise popart_exception("Cannot attach to an offline device")
        if self._type is DeviceType.Ipu and not self._attached:
            if any(set(other.driverIds) & set(self.driverIds) for other in _attached_hardware):
                return False
            _attached_hardware.add(self)
        self._attached = True
        return True

    def tryAttachUntilTimeout(self) -> bool:
        return self.attach()

    def detach(self) -> None:
        _attached_hardware.discard(self)
        self._attached = False

    def __enter__(self) -> "DeviceInfo":
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    def __repr__(self) -> str:
        return f"Device: type={self._type.name}, id={self._id}, numIpus={self._ipus}, tilesPerIPU={self._tiles}"


def _described(kind: DeviceType, given: Mapping[str, Any], tiles: int) -> DeviceInfo:
    """The device of an options dict."""
    offline = kind is DeviceType.OfflineIpu
    options = dict.fromkeys(keys_of("OfflineIpu" if offline else "IpuModel"), "")
    options |= {"numIPUs": "1", "tilesPerIPU": str(tiles), "ipuVersion": "ipu2"}
    for key, value in checked(given, dict, "the options").items():
        if key not in options:
            raise popart_exception(f"Invalid option `{key}'{did_you_mean(str(key), options)}")
        options[key] = str(value)
    for key in ("numIPUs", "tilesPerIPU"):
        if not options[key].isdecimal():
            raise popart_exception(f"Invalid value '{options[key]}' for option `{key}'. It must be a whole number.")
    connection = DeviceConnectionType.Never if offline else DeviceConnectionType.Always
    device = DeviceInfo(kind, int(options["numIPUs"]), int(options["tilesPerIPU"]), options["ipuVersion"], connection)
    if not offline:
        device.attach()
    return device


def _claimed(device: DeviceInfo) -> bool:
    """Attaches to hardware now, unless its connection type puts that off."""
    return device.connectionType is not DeviceConnectionType.Always or device.attach()


class DeviceManager:
    """Makes devices. All managers share one emulated pod."""

    def createCpuDevice(self) -> DeviceInfo:
        return _described(DeviceType.Cpu, {}, 1)

    def createIpuModelDevice(self, options: Mapping[str, Any], /) -> DeviceInfo:
        return _described(DeviceType.IpuModel, options, _MODEL_TILES)

    def createSimDevice(self, options: Mapping[str, Any], /) -> DeviceInfo:
        return _described(DeviceType.Sim, options, _MODEL_TILES)

    def createOfflineIPUDevice(self, opts: Mapping[str, Any]) -> DeviceInfo:
        return _described(DeviceType.OfflineIpu, opts, 0)

    def createOfflineIpuFromDeviceInfo(self, deviceInfo: DeviceInfo, /) -> DeviceInfo:
        return self.createOfflineIPUDevice(
            {"numIPUs": deviceInfo.numIpus, "tilesPerIPU": deviceInfo.tilesPerIPU, "ipuVersion": deviceInfo.ipuVersion}
        )

    def createOfflineIpuFromSystemString(self, system: str, numIpus: int, /) -> DeviceInfo:
        """`system` is an IPU version, perhaps with a system after a colon, as in "ipu2:pod16"."""
        return self.createOfflineIPUDevice({"numIPUs": numIpus, "ipuVersion": system.lower().partition(":")[0]})

    def enumerateDevices(
        self,
        pattern: SyncPattern = SyncPattern.Full,
        numIpus: int = 1,
        deviceType: DeviceType = DeviceType.Ipu,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
        tilesPerIPU: int = 0,
    ) -> list[DeviceInfo]:
        checked(pattern, SyncPattern, "pattern")
        if checked(deviceType, DeviceType, "deviceType") is not DeviceType.Ipu:
            return []
        return [
            DeviceInfo(DeviceType.Ipu, len(ipus), tilesPerIPU, connection=connectionType, device_id=device_id)
            for device_id, ipus in enumerate(_POD)
            if len(ipus) == numIpus
        ]

    def tryAcquireAvailableDevice(
        self,
        numIpus: int = 1,
        tilesPerIpu: int = 0,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
        selectionCriterion: DeviceSelectionCriterion = DeviceSelectionCriterion.First,
    ) -> DeviceInfo | None:
        if operator.index(numIpus).bit_count() != 1 or numIpus < 1:
            raise popart_exception(
                f"You have attempted to acquire {numIpus} IPUs. The number of IPUs requested must be a power of two."
            )
        devices = self.enumerateDevices(pattern, numIpus, DeviceType.Ipu, connectionType, tilesPerIpu)
        if (
            checked(selectionCriterion, DeviceSelectionCriterion, "selectionCriterion")
            is DeviceSelectionCriterion.Random
        ):
            random.SystemRandom().shuffle(devices)
        if not any(map(_claimed, devices)):
            gc.collect()  # A device that only garbage refers to is free.
        return next(filter(_claimed, devices), None)

    def acquireAvailableDevice(
        self,
        numIpus: int = 1,
        tilesPerIpu: int = 0,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
        selectionCriterion: DeviceSelectionCriterion = DeviceSelectionCriterion.First,
    ) -> DeviceInfo:
        device = self.tryAcquireAvailableDevice(numIpus, tilesPerIpu, pattern, connectionType, selectionCriterion)
        if device is None:
            raise popart_exception(
                f"Failed to acquire device with {numIpus} IPUs. The emulated pod has {_POD_IPUS}; detach the devices "
                "that are no longer needed."
            )
        return device

    def tryAcquireDeviceById(
        self,
        id: int,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
    ) -> DeviceInfo | None:
        checked(pattern, SyncPattern, "pattern")
        if not 0 <= operator.index(id) < len(_POD):
            return None
        device = DeviceInfo(DeviceType.Ipu, len(_POD[id]), 0, connection=connectionType, device_id=id)
        return device if _claimed(device) else None

    def acquireDeviceById(
        self,
        id: int,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
    ) -> DeviceInfo:
        device = self.tryAcquireDeviceById(id, pattern, connectionType)
        if not 0 <= id < len(_POD):
            raise poplar_exception(f"No such device set id: '{id}'")
        if device is None:
            raise popart_exception(f"Failed to acquire device with id '{id}'. It is in use.")
        return device

    def setOnDemandAttachTimeout(self, attachTimeout: int) -> None:
        """No other process shares the pod, so attaching never waits."""
        operator.index(attachTimeout)
