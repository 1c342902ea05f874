"""Writes a fuzzer's first corpus from the files that the tests use: python seeds.py NAME FOLDER."""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases

import tilestep
from tilestep import _core

ROOT = Path(__file__).parents[2]
LAYER = ROOT / "examples/cmake/layer.onnx"
MOST_BYTES = 8000


def onnx_seeds():
    """One of ONNX's node tests for each set of operators, since most differ only in their data."""
    with np.errstate(all="ignore"):
        cases = collect_testcases(None)
    by_operators = {frozenset(node.op_type for node in case.model.graph.node): case for case in cases}
    return [LAYER.read_bytes(), *(case.model.SerializeToString() for case in by_operators.values())]


def program_seeds():
    yield from (path.read_bytes() for path in ROOT.glob("tests/ir/core/*.bin"))
    for index, model in enumerate(onnx_seeds()):
        with contextlib.suppress(tilestep.Error):
            imported = _core.import_onnx(_core.OnnxModel.parse(model, "seed"), initializers_as_variables=True)
            anchors = [_core.Anchor(name) for name in imported.outputs]
            options = _core.StepOptions(anchors=anchors, batches=1 + index % 2, replicas=1 + index % 3 // 2)
            yield _core.build_step(imported.program, imported.forward, options).program.serialize()


def profile_seeds():
    yield from (path.read_bytes() for path in ROOT.glob("tests/python/traces/samples/*.pop"))
    overlapped = {"batches": 3, "io_tiles": 1, "strategy": "overlap-inner-loop"}
    for options in ({}, overlapped, {"replicas": 2}, {"ipus": 2, "pipeline": True, "batches": 3}):
        with tempfile.TemporaryDirectory() as folder:
            tilestep.Session(LAYER, tiles=2, dim={"rows": 2}, profile=folder, **options).run()
            yield Path(folder, "profile.pop").read_bytes()


def target_seeds():
    return [path.read_bytes() for path in (*ROOT.glob("emu/target/presets/*.toml"), *ROOT.glob("tests/emu/*.toml"))]


def main(name, folder):
    makers = {"onnx": onnx_seeds, "program": program_seeds, "profile": profile_seeds, "target": target_seeds}
    seeds = [seed for seed in makers[name]() if len(seed) <= MOST_BYTES]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        Path(folder, f"seed{index}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
