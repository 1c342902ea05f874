from __future__ import annotations

from enum import Enum

from tilestep import _core


class Architecture(Enum):
    Ipu1 = 0
    Ipu2 = 1
    Ipu21 = 2
    Unknown = 3


class Target:
    class Type(Enum):
        Ipu = 0
        IpuModel = 1
        Cpu = 2
        Unknown = 3

    def __init__(self, machine: _core.Machine) -> None:
        self.type = Target.Type.IpuModel
        self.architecture = {"mk1": Architecture.Ipu1, "c600": Architecture.Ipu21}.get(machine.name, Architecture.Ipu2)
        self.clockFrequency = machine.clock_hz
        self.numReplicas = machine.replicas
        self.ipusPerReplica = machine.ipus_per_replica
        self.numIPUs = self.numReplicas * self.ipusPerReplica
        self.tilesPerIpu = machine.tiles_per_ipu
        self.tilesPerReplica = self.tilesPerIpu * self.ipusPerReplica
        self.numTiles = self.tilesPerIpu * self.numIPUs
        self.bytesPerTile = machine.bytes_per_tile
        self.bytesPerIPU = self.bytesPerTile * self.tilesPerIpu
        self.memoryPerReplica = self.bytesPerTile * self.tilesPerReplica
        self.totalMemory = self.bytesPerTile * self.numTiles
