"""Runs a model that is too large for tile memory with PopXL, one layer at a time.

The weights stay in a remote buffer. While the compute tiles apply one layer, the IO tiles fetch the next. It runs once
more without IO tiles, and compares the cycles. Run it with

    python examples/popxl_weight_streaming.py

The chip is cut down to 96 tiles, so that a model which overflows it is quick to emulate.
"""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np

import popxl
import tilestep
from popxl import ops

TILES, IO_TILES = 96, 32


def random_model(layers, width, batch):
    """The weights of each layer, and an input."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((layers, width, width), np.float32) * width**-0.5
    return weights.astype(np.float16), rng.standard_normal((batch, width)).astype(np.float16)


def layer(x, weight):
    return x + ops.tanh(x @ weight)


def infer(weights, data, io_tiles, folder):
    """Returns the model's output, and leaves a profile in `folder`."""
    ir = popxl.Ir()
    options = ir._pb_ir.getSessionOptions()
    options.numIOTiles = io_tiles
    options.engineOptions.update({"autoReport.all": "true", "autoReport.directory": str(folder)})
    on_loading_tiles = popxl.io_tiles if io_tiles else nullcontext
    to_compute_tiles = ops.io_tile_copy if io_tiles else lambda weight: weight

    with ir.main_graph, popxl.in_sequence():
        buffer = popxl.remote_buffer(weights.shape[1:], popxl.float16, entries=len(weights))
        for entry, weight in enumerate(weights):
            popxl.remote_variable(weight, buffer, entry, name=f"w{entry}")

        def apply_and_fetch(x, fetched, entry):
            weight = to_compute_tiles(fetched)
            with on_loading_tiles():  # The load comes before the compute that it is to overlap.
                entry = entry + 1
                upcoming = ops.remote_load(buffer, entry)
            return layer(x, weight), upcoming, entry

        inputs = popxl.h2d_stream(data.shape, popxl.float16, "inputs")
        x = ops.host_load(inputs)
        with on_loading_tiles():
            entry = ops.init((), popxl.uint32, "entry")
            first = ops.remote_load(buffer, entry)
        x, last, _ = ops.repeat(ir.create_graph(apply_and_fetch, x, first, entry), len(weights) - 1, x, first, entry)
        outputs = popxl.d2h_stream(data.shape, popxl.float16, "outputs")
        ops.host_store(outputs, layer(x, to_compute_tiles(last)))

    with (
        tilestep.configure(set={"tile.count": TILES}),
        popxl.Session(ir, "ipu_hw", weights_to_host_on_exit=False) as session,
    ):
        return session.run({inputs: data})[outputs]


def main():
    weights, data = random_model(layers=32, width=1024, batch=512)
    print(f"{weights.nbytes / 2**20:.0f} MiB of weights, on a chip of {TILES * 624 / 2**10:.1f} MiB")
    for io_tiles in (0, IO_TILES):
        with tempfile.TemporaryDirectory() as folder:
            infer(weights, data, io_tiles, folder)
            profile = tilestep.Profile(Path(folder, "fromIr"))
            print(f"{io_tiles:>3} IO tiles: {profile.cycles:,} cycles, overlap {profile.overlap:.2f}")


if __name__ == "__main__":
    main()
