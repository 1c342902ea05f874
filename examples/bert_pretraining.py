"""Times one pre-training step of a BERT-shaped model on a pod of Bow IPUs, without computing any value.

    python examples/bert_pretraining.py large    BERT-Large on 64 IPUs
    python examples/bert_pretraining.py base     BERT-Base on 16 IPUs

The model is float16, trained by Lamb on masked words and the next sentence, pipelined with recomputation, and
replicated. Its weights are fills, so the host never holds them. Unlike BERT it has no dropout, and its classifier
does not share the embeddings' table of words.
"""

import argparse
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import popart
import tilestep

# Lamb updates a weight through several float32 copies of it, so the two tables of words are kept in parts.
TABLE_PARTS = 4


@dataclass(frozen=True)
class Config:
    hidden: int
    heads: int
    layers_per_ipu: tuple[int, ...]  # The first IPU also has the embeddings, and the last the classifiers.
    replicas: int
    micro_batch: int
    accumulation: int
    sequence: int = 128
    masked: int = 20  # The words to predict come first in each sequence, so that a slice finds them.
    vocabulary: int = 30528  # 30,522 words, padded to a multiple of 64
    tiles: int = 1472

    @property
    def ipus(self):
        return len(self.layers_per_ipu) * self.replicas

    @property
    def global_batch(self):
        return self.micro_batch * self.accumulation * self.replicas


CONFIGS = {
    "large": Config(1024, 16, (1, 3, 4, 4, 4, 4, 3, 1), replicas=8, micro_batch=2, accumulation=256),
    "base": Config(768, 12, (2, 4, 4, 2), replicas=4, micro_batch=8, accumulation=2048),
}


class Bert:
    """Builds the model. Activations are [micro batch * sequence, hidden]."""

    def __init__(self, config):
        self.config, self.builder = config, popart.Builder()
        self.onnx, self.graphcore = self.builder.aiOnnx, self.builder.aiGraphcore
        self.inputs = {}
        with self.stage(0), self.builder.nameScope("embeddings"):
            x = self.embed()
        ipu_of_layer = [ipu for ipu, layers in enumerate(config.layers_per_ipu) for _ in range(layers)]
        for layer, ipu in enumerate(ipu_of_layer):
            with self.stage(ipu), self.builder.nameScope(f"layer{layer}"):
                (x,) = self.builder.checkpointOutput([self.feed_forward(self.attend(x))])
        with self.stage(len(config.layers_per_ipu) - 1), self.builder.nameScope("classifiers"):
            self.loss = self.onnx.add([self.masked_word_loss(x), self.next_sentence_loss(x)])

    @contextmanager
    def stage(self, ipu):
        with self.builder.virtualGraph(ipu), self.builder.pipelineStage(ipu):
            yield

    def input(self, name, dtype, *shape):
        tensor = self.builder.addInputTensor(popart.TensorInfo(np.dtype(dtype), shape), name)
        self.inputs[tensor] = np.zeros(shape, dtype)
        return tensor

    def weight(self, name, *shape, value=0.02):
        return self.builder.addFilledInputTensor(popart.TensorInfo("FLOAT16", shape), value, name)

    def reshape(self, x, *shape):
        return self.builder.reshape_const(self.onnx, [x], shape)

    def dense(self, x, name, inputs, outputs):
        with self.builder.nameScope(name):
            product = self.onnx.matmul([x, self.weight("weight", inputs, outputs)])
            return self.onnx.add([product, self.weight("bias", outputs, value=0)])

    def normalize(self, x):
        gain, bias = self.weight("gain", self.config.hidden, value=1), self.weight("bias", self.config.hidden, value=0)
        return self.graphcore.groupnormalization([x, gain, bias], 1, 1e-3)[0]

    def embed(self):
        c = self.config
        tokens = c.micro_batch * c.sequence
        self.mask = self.input("mask", np.float16, c.micro_batch, 1, 1, c.sequence)
        words, positions, segments = (self.input(name, np.int32, tokens) for name in ("word", "position", "segment"))

        def look_up(indices, name, rows, width=c.hidden):
            return self.onnx.gather([self.weight(name, rows, width), indices])

        parts = [look_up(words, "words", c.vocabulary, c.hidden // TABLE_PARTS) for _ in range(TABLE_PARTS)]
        terms = [self.onnx.concat(parts, 1), look_up(positions, "positions", 512), look_up(segments, "segments", 2)]
        return self.normalize(self.onnx.sum(terms))

    def attend(self, x):
        c, onnx = self.config, self.onnx
        width = c.hidden // c.heads
        parts = onnx.split([self.dense(x, "qkv", c.hidden, 3 * c.hidden)], 3, axis=1)
        query, key, value = (
            onnx.transpose([self.reshape(part, c.micro_batch, c.sequence, c.heads, width)], order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = onnx.add([self.graphcore.scale([onnx.matmul([query, key])], width**-0.5), self.mask])
        context = onnx.transpose([onnx.matmul([onnx.softmax([scores], axis=3), value])], [0, 2, 1, 3])
        projected = self.dense(self.reshape(context, -1, c.hidden), "projection", c.hidden, c.hidden)
        return self.normalize(onnx.add([x, projected]))

    def feed_forward(self, x):
        hidden = self.config.hidden
        wide = self.graphcore.gelu([self.dense(x, "up", hidden, 4 * hidden)])
        return self.normalize(self.onnx.add([x, self.dense(wide, "down", 4 * hidden, hidden)]))

    def positions(self, x, first, count):
        c = self.config
        sequences = self.reshape(x, c.micro_batch, c.sequence, c.hidden)
        return self.reshape(self.graphcore.slice([sequences], [first + count], [first], [1]), -1, c.hidden)

    def classification_loss(self, logits, name, count):
        return self.graphcore.nllloss([self.onnx.softmax([logits]), self.input(name, np.int32, count)])

    def masked_word_loss(self, x):
        c = self.config
        x = self.dense(self.positions(x, 0, c.masked), "transform", c.hidden, c.hidden)
        x = self.normalize(self.graphcore.gelu([x]))
        parts = [self.dense(x, "words", c.hidden, c.vocabulary // TABLE_PARTS) for _ in range(TABLE_PARTS)]
        return self.classification_loss(self.onnx.concat(parts, 1), "masked_words", c.micro_batch * c.masked)

    def next_sentence_loss(self, x):
        c = self.config
        pooled = self.onnx.tanh([self.dense(self.positions(x, c.masked, 1), "pool", c.hidden, c.hidden)])
        return self.classification_loss(self.dense(pooled, "next", c.hidden, 2), "is_next", c.micro_batch)


def session_options(config):
    options = popart.SessionOptions()
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = True
    options.autoRecomputation = popart.RecomputationType.Pipeline
    options.enableGradientAccumulation = True
    options.accumulationFactor = config.accumulation
    options.enableReplicatedGraphs = config.replicas > 1
    options.replicatedGraphCount = config.replicas
    options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
    options.partialsTypeMatMuls = "half"
    options.instrumentWithHardwareCycleCounter = True
    options.engineOptions["autoReport.executionProfileProgramRunCount"] = "0"  # The summary needs no timeline.
    return options


def time_step(config):
    """Returns the session, after one step."""
    model = Bert(config)
    lamb = popart.Adam(
        {"defaultLearningRate": (0.006, True), "defaultWeightDecay": (0.01, True)}, mode=popart.AdamMode.Lamb
    )
    flow = popart.DataFlow(1, [model.loss])
    micro_batches = config.accumulation * config.replicas
    inputs = {name: np.zeros((micro_batches, *item.shape), item.dtype) for name, item in model.inputs.items()}
    with (
        tilestep.configure(target="bow", timing_only=True),
        popart.DeviceManager().acquireAvailableDevice(config.ipus, config.tiles) as device,
    ):
        session = popart.TrainingSession(
            model.builder.getModelProto(), flow, model.loss, lamb, device, userOptions=session_options(config)
        )
        session.prepareDevice()
        session.weightsFromHost()
        session.run(popart.PyStepIO(inputs, session.initAnchorArrays()))
    return session


def sequences_per_second(config, session):
    return config.global_batch * session.getReport().compilation.target.clockFrequency / session.getCycleCount()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=CONFIGS, nargs="?", default="large")
    config = CONFIGS[parser.parse_args().shape]
    session = time_step(config)
    print(session.getSummaryReport())
    rate = sequences_per_second(config, session)
    print(f"{config.global_batch:,} sequences on {config.ipus} IPUs: {rate:,.0f} a second")
