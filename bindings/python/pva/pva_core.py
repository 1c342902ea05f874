"""Every public name, where annotations written for the vendor's library look for it."""

from pva._compilation import CompilationReport, Graph, LivenessProgramStep, NotAlwaysLiveMemory
from pva._execution import CycleRange, CyclesInfo, ExecutionIpu, ExecutionReport, ExecutionStep, Run
from pva._memory import IPU, LoweredVariable, LoweredVariables, MemoryWithAndWithoutGaps, Tile, TileMemory, Variable
from pva._operations import DebugContext, Operation, OperationAnalysis
from pva._programs import ComputeSet, Program, ProgramVisitor
from pva._report import InstrumentationSettings, Report, openReport
from pva._target import Target

__all__ = [
    "IPU",
    "CompilationReport",
    "ComputeSet",
    "CycleRange",
    "CyclesInfo",
    "DebugContext",
    "ExecutionIpu",
    "ExecutionReport",
    "ExecutionStep",
    "Graph",
    "InstrumentationSettings",
    "LivenessProgramStep",
    "LoweredVariable",
    "LoweredVariables",
    "MemoryWithAndWithoutGaps",
    "NotAlwaysLiveMemory",
    "Operation",
    "OperationAnalysis",
    "Program",
    "ProgramVisitor",
    "Report",
    "Run",
    "Target",
    "Tile",
    "TileMemory",
    "Variable",
    "openReport",
]
