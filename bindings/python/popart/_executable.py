"""Compiling a program for a device. PopXL's sessions do it here too."""

import contextlib
import enum

from pva._settings import profile_settings
from tilestep import _core
from tilestep._executable import Executable
from tilestep._watching import is_watched

from ._devices import DeviceInfo
from ._enums import DeviceType, VirtualGraphMode
from ._errors import popart_exception, poplar_exception, translated
from ._logging import getLogger
from ._options import SessionOptions
from ._record import Record

_FEWEST_IO_TILES = 32


def partials_are_half(setting: str, what: str) -> bool:
    if setting.lower() not in ("", "float", "half"):
        raise popart_exception(f"Bad {what} option string: '{setting}'. It must be 'float' or 'half'.")
    return setting.lower() == "half"


def _memory_proportion_in(options: SessionOptions, dictionary: str) -> float | None:
    text = getattr(options, dictionary).get("availableMemoryProportion")
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise popart_exception(f"availableMemoryProportion in {dictionary} must be a number in (0,1], but is '{text}'")


def convolution_memory_proportion(options: SessionOptions) -> float | None:
    """What to write on convolutions that have none of their own, so that they do not follow `matmulOptions`."""
    own = _memory_proportion_in(options, "convolutionOptions")
    return own or (1.0 if _memory_proportion_in(options, "matmulOptions") else None)


def _check_io_tiles(count: int, device: DeviceInfo) -> None:
    if count and (count < _FEWEST_IO_TILES or count % 2):
        raise popart_exception(
            f"{count} is an invalid number of IO tiles. It must be even and at least {_FEWEST_IO_TILES}."
        )
    if count >= device.tilesPerIPU:
        raise popart_exception(f"Tiles per IPU ({device.tilesPerIPU}) should be more than the {count} IO tiles")


def io_tiles_of(options: SessionOptions) -> int:
    return 0 if options.virtualGraphMode is VirtualGraphMode.Off else options.numIOTiles


def _checks_floats(options: SessionOptions, device: DeviceInfo) -> bool:
    is_ipu = device.type in (DeviceType.Ipu, DeviceType.OfflineIpu)
    if options.enableFloatingPointChecks and not is_ipu:
        getLogger().warn("Floating point checks cannot be enabled for non IPU devices")
    return options.enableFloatingPointChecks and is_ipu


def _run_whatever_its_size(executable: Executable) -> None:
    """PopART's IPU model does not enforce memory."""
    try:
        executable.check_fits()
    except _core.OutOfMemory as error:
        getLogger().warn(f"The IPU model runs this program, but {str(error).splitlines()[0]}")
        executable.tolerate_overflow()


def _changed(settings: Record, defaults: Record, prefix: str = "") -> dict[str, str]:
    """As text, without the options that only say where reports go."""
    changed: dict[str, str] = {}
    for name in vars(settings).keys() - {"engineOptions", "reportOptions", "logDir", "cachePath"}:
        value, default = getattr(settings, name), getattr(defaults, name)
        if isinstance(value, Record):
            changed |= _changed(value, default, f"{prefix}{name}.")
        elif value != default:
            changed[prefix + name] = ascii(value) if not isinstance(value, enum.Enum) else value.name
    return changed


def make_executable(
    program: _core.Program,
    device: DeviceInfo,
    options: SessionOptions,
    name: str,
    batches: int,
    inner_batches: int = 1,
    reference: _core.Program | None = None,
) -> Executable:
    """`name` is the engine's, which names its profile's folder. A program that does not fit raises only when used."""
    _check_io_tiles(io_tiles_of(options), device)
    for key in options.engineOptions:
        if "." not in key:  # All of Poplar's have a dot.
            raise poplar_exception(f"In engineOptions: Unrecognised option '{key}'")
    on_cpu = device.type is DeviceType.Cpu
    with translated():
        profile = profile_settings(options.engineOptions, name)
        executable = Executable(
            program,
            name=name,
            backend="interp" if on_cpu else "emu",
            target=device._preset,
            tiles=None if on_cpu else device._tiles_asked,
            options={
                "io_tiles": io_tiles_of(options),
                "partials": "half"
                if partials_are_half(options.partialsTypeMatMuls, "partialsTypeMatMuls")
                else "float",
                "memory_proportion": _memory_proportion_in(options, "matmulOptions"),
                "no_outlining": not options.enableOutlining,
                "outline_threshold": float(options.outlineThreshold),
                "floating_point_checks": _checks_floats(options, device),
                "rearrange_inputs_on_host": bool(options.rearrangeStreamsOnHost),
                "rearrange_outputs_on_host": bool(options.rearrangeAnchorsOnHost),
                "stochastic_rounding": bool(options.enableStochasticRounding),
            },
            profile_folder=profile.folder,
            profile_runs=profile.max_runs,
            reference=reference,
            notes={
                "batches": str(batches),
                "inner_batches": str(inner_batches),
                **_changed(options, SessionOptions()),
            },
        )
    if device.type is DeviceType.IpuModel and not is_watched():  # A sweep tells which of its points do not fit.
        _run_whatever_its_size(executable)
    return executable
