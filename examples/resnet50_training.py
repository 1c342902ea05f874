"""Times one step of ResNet-50's training on a pod of Bow IPUs, as it was configured for a published run.

    python examples/resnet50_training.py mlperf20_resnet50_pod16

Each IPU has the whole model, in seven stages. It keeps only what one stage hands to the next, and recomputes the rest.
Lamb, which takes the same two norms of each weight, stands for LARS. Each replica keeps its batch norms' statistics.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from pod_training import Model, data_parallel_options, seconds_of, time_step

import popart


@dataclass(frozen=True)
class Config:
    replicas: int
    micro_batch: int
    accumulation: int
    side: int = 224
    blocks: tuple[int, ...] = (3, 4, 6, 3)
    stage_ends: tuple[int, ...] = (0, 1, 2, 4, 6, 10)  # The blocks after which a stage ends, counted from 0.
    tiles: int = 1472

    @property
    def samples(self):
        return self.micro_batch * self.accumulation * self.replicas


CONFIGS = {
    "mlperf20_resnet50_pod16": Config(replicas=16, micro_batch=22, accumulation=10),
    "mlperf20_resnet50_pod64": Config(replicas=64, micro_batch=20, accumulation=4),
    "mlperf20_resnet50_pod256": Config(replicas=256, micro_batch=20, accumulation=2),
}


class ResNet(Model):
    def __init__(self, config):
        super().__init__()
        pixels = self.input("images", np.uint8, config.micro_batch, 3, config.side, config.side)
        blocks = [(64 << group, 2 if group and not i else 1) for group, n in enumerate(config.blocks) for i in range(n)]
        with self.builder.recomputeOutput(popart.RecomputeType.Recompute), self.builder.nameScope("stem"):
            x = self.onnx.relu([self.convolve(self.onnx.cast([pixels], "FLOAT16"), 64, 7, 2)])
            x = self.onnx.maxpool([x], 1, [3, 3], pads=[1, 1, 1, 1], strides=[2, 2])[0]
        for number, (width, stride) in enumerate(blocks):
            is_last_stage = number > max(config.stage_ends)  # Its backward pass follows at once.
            kind = popart.RecomputeType.Checkpoint if is_last_stage else popart.RecomputeType.Recompute
            with self.builder.recomputeOutput(kind), self.builder.nameScope(f"block{number}"):
                x = self.bottleneck(x, width, stride)
            if number in config.stage_ends:
                x = self.builder.checkpointOutput([x])[0]
        x = self.onnx.flatten([self.onnx.globalaveragepool([x])])
        logits = self.onnx.gemm([x, self.weight("classifier", 4 * blocks[-1][0], 1000), self.weight("bias", 1000)])
        self.loss = self.classification_loss(logits, self.input("labels", np.int32, config.micro_batch))

    def convolve(self, x, outputs, window, stride=1):
        """With its batch norm."""
        kernel = self.weight("kernel", outputs, self.builder.getTensorShape(x)[1], window, window)
        x = self.onnx.conv([x, kernel], pads=[window // 2] * 4, strides=[stride] * 2)
        statistics = [self.weight(name, outputs, value=1) for name in ("gain", "bias", "mean", "variance")]
        return self.onnx.batchnormalization([x, *statistics], 5)[0]

    def bottleneck(self, x, width, stride):
        keeps_shape = stride == 1 and self.builder.getTensorShape(x)[1] == 4 * width
        shortcut = x if keeps_shape else self.convolve(x, 4 * width, 1, stride)
        x = self.onnx.relu([self.convolve(x, width, 1)])
        x = self.onnx.relu([self.convolve(x, width, 3, stride)])
        return self.onnx.relu([self.onnx.add([shortcut, self.convolve(x, 4 * width, 1)])])


def run(config):
    """Returns the session after one step, and the images a second."""
    options = data_parallel_options(config.replicas, config.accumulation)
    options.convolutionOptions["availableMemoryProportion"] = "0.15"
    options.accumulateOuterFragmentSettings.schedule = popart.AccumulateOuterFragmentSchedule.Scheduler
    options.replicatedCollectivesSettings = popart.ReplicatedCollectivesSettings(True, True)  # Merged all-reduces.
    lamb = popart.Adam(
        {"defaultLearningRate": (0.1, False), "defaultWeightDecay": (1e-4, True)},
        mode=popart.AdamMode.LambNoBias,
        accum_type=popart.DataType.FLOAT16,
        accl1_type=popart.DataType.FLOAT16,
        accl2_type=popart.DataType.FLOAT16,
    )
    session = time_step(ResNet(config), lamb, options, "bow", config.replicas, config.tiles)
    return session, config.samples / seconds_of(session)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=CONFIGS, nargs="?", default="mlperf20_resnet50_pod16")
    config = CONFIGS[parser.parse_args().run]
    session, rate = run(config)
    print(session.getSummaryReport())
    print(f"{config.samples:,} images on {config.replicas} IPUs: {rate:,.0f} a second")
