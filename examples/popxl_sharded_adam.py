"""Trains an MLP with PopXL on 4 replicas, with Adam's moments sharded over them in remote buffers.

It trains once more with whole moments on every chip, and compares the weights and the tile memory. Run it with

    python examples/popxl_sharded_adam.py
"""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

import popxl
import tilestep
from popxl import ops
from popxl.ops import collectives, var_updates

REPLICAS, TILES, BATCH = 4, 16, 8
LEARNING_RATE, BETA1, BETA2 = 0.003, 0.9, 0.999


def mlp(x, parameters):
    for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        with popxl.name_scope(f"layer{layer}"):
            x = (ops.gelu(x) if layer else x) @ weight + bias
    return x


def loss_of(x, labels, parameters):
    return ops.nll_loss(ops.softmax(mlp(x, parameters), -1), labels)


def adam(gradient, first, second, step):
    """Updates the moments in place, and returns the direction to move in."""
    var_updates.accumulate_moving_average_(first, gradient, BETA1)
    var_updates.accumulate_moving_average_square_(second, gradient, BETA2)
    # The updater advances the step that it is given, so each weight gets a copy.
    return var_updates.adam_updater(first, second, time_step=ops.identity(step), beta1=BETA1, beta2=BETA2)


def sharded_adam(gradient, buffer, step):
    """Each replica does a quarter of the work, on moments that are on the chip only meanwhile."""
    shard = collectives.replicated_reduce_scatter(
        gradient, "mean", configure_output_for_replicated_tensor_sharding=True
    )
    with popxl.transforms.merge_exchange():
        moments = [ops.remote_load(buffer, entry) for entry in range(2)]
    direction = adam(shard, *moments, step)
    with popxl.transforms.merge_exchange():
        for entry, moment in enumerate(moments):
            ops.remote_store(buffer, entry, moment)
    return collectives.replicated_all_gather(direction)


def moment_buffer(weight):
    buffer = popxl.replica_sharded_buffer(weight.shape, weight.dtype, entries=2)
    for entry in range(2):
        popxl.remote_replica_sharded_variable(np.zeros(weight.shape), buffer, entry, name=f"{weight.name}_m{entry + 1}")
    return buffer


def train(sharded, folder, sizes=(63, 255, 255, 7), steps=40):
    """Learns which of some random directions an input leans to most. Returns the weights and each step's loss."""
    rng = np.random.default_rng(0)
    ir = popxl.Ir(REPLICAS)
    ir.num_host_transfers = steps
    ir._pb_ir.getSessionOptions().engineOptions.update({"autoReport.all": "true", "autoReport.directory": str(folder)})

    with ir.main_graph, popxl.in_sequence():
        inputs = popxl.h2d_stream((BATCH, sizes[0]), popxl.float32, "inputs")
        labels = popxl.h2d_stream((BATCH,), popxl.int32, "labels")
        losses = popxl.d2h_stream((), popxl.float32, "losses")
        weights = []
        for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            weights.append(popxl.variable(rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), name=f"w{layer}"))
            weights.append(popxl.variable(np.zeros(fan_out), name=f"b{layer}"))
        buffers = [moment_buffer(weight) for weight in weights if sharded]
        moments = [popxl.variable(np.zeros(weight.shape)) for weight in weights if not sharded for _ in range(2)]
        step = popxl.variable(0.0, name="step")

        forward = ir.create_graph(loss_of, inputs.spec, labels.spec, weights)
        backward = popxl.transforms.autodiff(forward, grads_required=forward.inputs[2:])

        def train_step(weights: list[popxl.TensorByRef], moments: list[popxl.TensorByRef], step: popxl.TensorByRef):
            call = ops.call_with_info(forward, ops.host_load(inputs), ops.host_load(labels), weights)
            ops.host_store(losses, call.outputs[0])
            gradients = ops.call(backward.graph, 1.0, inputs_dict=backward.inputs_dict(call))
            for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
                if sharded:
                    direction = sharded_adam(gradient, buffers[index], step)
                else:
                    mean = collectives.replicated_all_reduce(gradient, "mean")
                    direction = adam(mean, *moments[2 * index : 2 * index + 2], step)
                ops.scaled_add_(weight, direction, b=-LEARNING_RATE)
            step += 1

        ops.repeat(ir.create_graph(train_step, weights, moments, step), steps, weights, moments, step)

    x = rng.normal(size=(steps, REPLICAS, BATCH, sizes[0]))
    y = (x @ rng.normal(size=(sizes[0], sizes[-1]))).argmax(-1)
    with tilestep.configure(set={"tile.count": TILES}), popxl.Session(ir, "ipu_hw") as session:
        outputs = session.run({inputs: x, labels: y})
    return [session.get_tensor_data(weight) for weight in weights], outputs[losses].mean(axis=1)


def main():
    weights = {}
    for name in ("whole", "sharded"):
        with tempfile.TemporaryDirectory() as folder:
            weights[name], losses = train(name == "sharded", folder)
            profile = tilestep.Profile(Path(folder, "fromIr"))
            print(f"{name} moments: loss {losses[0]:.3f} -> {losses[-1]:.3f} in {profile.cycles:,} cycles", end=", ")
            print(f"with {profile.max_tile_bytes:,} bytes on the fullest tile")
    difference = max(np.abs(a - b).max() for a, b in zip(*weights.values(), strict=True))
    print(f"the weights differ by at most {difference:.1e}")


if __name__ == "__main__":
    main()
