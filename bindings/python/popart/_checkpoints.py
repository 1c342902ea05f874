"""Saving a session's model with its trained values."""

import os
import shutil
from pathlib import Path

import onnx

from tilestep._files import FilePath, replacing

from ._enums import SGDAccumulatorAndMomentum
from ._errors import popart_exception
from ._external_data import (
    external_tensors,
    is_external,
    move_to,
    named_file,
    note_named_by_program,
    real_path,
)
from ._logging import getLogger
from ._optimizers import Optimizer
from ._options import SessionOptions
from ._prefixes import PREFIXES, split_state_id
from ._saving import Place, save_model, writing
from ._tensor_info import Array


def rename_velocities(model: onnx.ModelProto, optimizer: Optimizer | None) -> onnx.ModelProto:
    """Tilestep 0.1 saved a separate velocity under the id of a combined one."""
    if optimizer is None or optimizer._options["mode"] is not SGDAccumulatorAndMomentum.Separate:
        return model
    ids = {tensor.name for tensor in model.graph.initializer}
    for tensor in (*model.graph.initializer, *model.graph.input):
        state = split_state_id(tensor.name)
        if state and state[0] == "Accl" and PREFIXES["Accl1"] + state[1] not in ids:
            tensor.name = PREFIXES["Accl1"] + state[1]
    return model


class Checkpoints:
    def __init__(self, model: onnx.ModelProto, options: SessionOptions) -> None:
        self._model, self._options = model, options
        self._weights = {tensor.name for tensor in model.graph.initializer}
        self._places: dict[str, Place] = {}
        """Where optimizer state was appended to its weight's file. Later saves to that file use the same bytes."""

    def save(self, values: dict[str, Array], path: FilePath, timing_only: bool) -> None:
        """Optimizer state becomes further initializers, sorted by id, which are external if their weights are."""
        if timing_only and os.path.lexists(path):
            getLogger().warn(f"modelToHost leaves {path} as it is, because a timing-only session trains nothing")
            return
        values = {name: value for name, value in values.items() if self._is_saved(name)}
        files = {tensor.name: named_file(tensor) for tensor in self._model.graph.initializer if is_external(tensor)}
        added = {}
        for name in sorted(values.keys() - {tensor.name for tensor in self._model.graph.initializer}):
            state = split_state_id(name)
            file = files.get(state[1]) if state else None
            added[name] = self._places.get(name) or (Place(file) if file else None)
        places = save_model(self._model, path, values, added, keep_files=timing_only)
        self._places |= {name: places[name] for name, was in added.items() if was and was.file == places[name].file}

    def move_external_data(self, source: FilePath, destination: FilePath) -> None:
        """Copies a file of external tensors, and points the model at the copy."""
        if not Path(source).is_file():
            raise popart_exception(f"Tensor location '{source}' does not exist")
        if os.path.lexists(destination):
            raise popart_exception(f"Tensor location '{destination}' already exists")
        old = real_path(source)
        moved = [tensor for tensor in external_tensors(self._model) if named_file(tensor) == old]
        if not moved:
            raise popart_exception(
                f"No ONNX model initializers have external location set to 'fromLocation' '{source}'"
            )
        with writing(destination), replacing(destination) as temporary:
            shutil.copyfile(source, temporary)
        note_named_by_program(destination)
        for tensor in moved:
            move_to(tensor, destination)
        for name, place in self._places.items():
            if place.file == old:
                self._places[name] = Place(real_path(destination), place.offset)

    def _is_saved(self, name: str) -> bool:
        match split_state_id(name):
            case None:
                return True
            case ("Accum", weight):  # That of a serialised product's weight is in slices, which are left out.
                return weight in self._weights and not self._options.disableGradAccumulationTensorStreams
            case _:
                return not self._options.disableOptimizerStateTensorStreams
