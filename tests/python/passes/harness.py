"""Stacks of dense layers, as PopART sessions and in NumPy."""

from dataclasses import dataclass

import numpy as np

import popart
import tilestep
from popart_support import ipu_model, parallel, read, ready, run

ROWS, WIDTH = 3, 4


def pipelined(recomputation=popart.RecomputationType.NoRecompute, explicit=False, **fields):
    manual = popart.VirtualGraphMode.Manual
    options = parallel(virtualGraphMode=manual, enablePipelining=True, autoRecomputation=recomputation, **fields)
    options.enableExplicitIR(explicit)
    return options


@dataclass
class Stack:
    """Each layer is tanh(x @ w), and the loss is the sum of the last one's output times a second input."""

    weights: list[np.ndarray]
    stages: list[int]
    ipu_of_stage: list[int]
    dropout: bool = False
    exchange: tuple = (popart.TileSet.Compute, popart.ExchangeStrategy.JustInTime)

    @staticmethod
    def random(rng, stage_count, ipus=3):
        """Neighbouring stages are on different IPUs, and later ones may return to an earlier IPU."""
        ipu_of_stage = np.cumsum([0, *rng.integers(1, max(ipus, 2), stage_count - 1)]) % ipus
        stages = np.repeat(range(stage_count), rng.integers(1, 3, stage_count))
        weights = [rng.normal(0, 0.6, (WIDTH, WIDTH)).astype(np.float32) for _ in stages]
        return Stack(weights, stages.tolist(), ipu_of_stage.tolist())

    def build(self):
        builder = popart.Builder()
        info, settings = popart.TensorInfo("FLOAT", [ROWS, WIDTH]), popart.InputSettings(*self.exchange)
        x, target = (builder.addInputTensor(info, settings, name) for name in ("x", "target"))
        for layer, stage in enumerate(self.stages):
            with builder.virtualGraph(self.ipu_of_stage[stage]), builder.pipelineStage(stage):
                weight = builder.addInitializedInputTensor(self.weights[layer], f"w{layer}")
                x = builder.aiOnnx.tanh([builder.aiOnnx.matmul([x, weight])])
                if self.dropout:
                    (x,) = builder.aiOnnx.dropout([x], 1, 0.25)
                if layer == len(self.stages) - 1:
                    terms = builder.aiOnnx.mul([x, target])
                    loss = builder.aiGraphcore.identityloss([terms], popart.ReductionType.Sum)
        return builder, loss

    def train(self, runs, options, optimizer, backend="interp", tiles=4):
        """`runs` is [run, batch, micro-batch, replica, x or target, ROWS, WIDTH]. Returns the losses and weights."""
        builder, loss = self.build()
        ipus = 1 if options.virtualGraphMode == popart.VirtualGraphMode.Off else max(self.ipu_of_stage) + 1
        device = ipu_model(ipus * runs.shape[3], tiles)
        anchors = {loss: popart.AnchorReturnType("All", *self.exchange)}
        with tilestep.configure(backend=backend):
            session = ready(
                builder, anchors, loss=loss, optimizer=optimizer, batches=runs.shape[1], device=device, opts=options
            )
        session.setRandomSeed(7)
        losses = [
            run(session, {"x": data[:, :, :, 0].copy(), "target": data[:, :, :, 1].copy()})[loss] for data in runs
        ]
        return np.stack(losses), np.stack([read(session, f"w{layer}") for layer in range(len(self.weights))])


def random_data(rng, runs, batches, accumulation=1, replicas=1):
    return rng.normal(0, 1, (runs, batches, accumulation, replicas, 2, ROWS, WIDTH)).astype(np.float32)


def activations(x, weights):
    """The input and each layer's output, in float64."""
    values = [x.astype(np.float64)]
    for weight in weights:
        values.append(np.tanh(values[-1] @ weight))
    return values


def backward(values, weights, gradient):
    """The weights' gradients and the input's."""
    gradients = []
    for x, y, weight in reversed(list(zip(values, values[1:], weights, strict=False))):
        gradient = gradient * (1 - y * y)
        gradients.insert(0, x.T @ gradient)
        gradient = gradient @ weight.T
    return gradients, gradient


def batch_gradients(batch, weights):
    """Summed over a batch's micro-batches and replicas."""
    samples = batch.reshape(-1, 2, ROWS, WIDTH)
    return np.sum([backward(activations(x, weights), weights, target)[0] for x, target in samples], axis=0)
