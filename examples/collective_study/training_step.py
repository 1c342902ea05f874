"""Times a data-parallel training step under each collective algorithm. See docs/traffic.md."""

import numpy as np

import popart
import tilestep

ALGORITHMS = ["ring", "opposed-rings", "meet-in-middle", "halving-doubling", "auto"]


def train(replicas=64, layers=8, width=1024, rows=256):
    """One step of a float16 perceptron. Each layer has a large gradient, of its weights, and a small one."""
    builder = popart.Builder()
    x = builder.addInitializedInputTensor(np.zeros((rows, width), np.float16), "x")
    x = builder.aiGraphcore.detach([x])
    for _ in range(layers):
        weights = builder.addInitializedInputTensor(np.zeros((width, width), np.float16))
        bias = builder.addInitializedInputTensor(np.zeros(width, np.float16))
        x = builder.aiOnnx.relu([builder.aiOnnx.gemm([x, weights, bias])])
    loss = builder.aiGraphcore.l1loss([x], 1.0)

    options = popart.SessionOptions()
    options.enableReplicatedGraphs, options.replicatedGraphCount = True, replicas
    with (
        tilestep.configure(target="bow", timing_only=True),
        popart.DeviceManager().acquireAvailableDevice(replicas) as device,
    ):
        session = popart.TrainingSession(
            builder.getModelProto(), popart.DataFlow(1, []), loss, popart.ConstSGD(0.1), device, userOptions=options
        )
        session.prepareDevice()
        session.weightsFromHost()
        session.run(popart.PyStepIO({}, {}))


if __name__ == "__main__":
    for row in tilestep.sweep(train, {"collective.algorithm": ALGORITHMS}):
        print(f"{row['collective.algorithm']:18}{row['cycles']:>12,} cycles, {row['ipu_link_cycles']:>12,} on links")
