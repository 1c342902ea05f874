"""Times one step of BERT's pre-training on a pod, as it was configured for a published run.

    python examples/bert_pretraining.py table_bert_base_128_pod16

The model is float16, with dropout and a classifier that shares the embeddings' table of words. Lamb trains it on masked
words and the next sentence, pipelined with recomputation and replicated, with its state sharded over the replicas.
"""

import argparse
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from pod_training import Model, data_parallel_options, seconds_of, time_step

import popart


@dataclass(frozen=True)
class Config:
    hidden: int
    heads: int
    blocks: tuple[tuple[int, int], ...]  # The IPU of each stage of the encoder, and its blocks: two to a layer.
    replicas: int
    micro_batch: int
    accumulation: int
    memory_proportions: tuple[float, ...]  # By IPU.
    sequence: int = 128
    masked: int = 20  # The words to predict come first in each row, so that a slice finds them.
    vocabulary: int = 30400
    embedding_parts: int = 5
    splits_qkv: bool = True
    attention_dropout: bool = False
    state_off_chip: bool = True
    state_type: popart.DataType = popart.DataType.FLOAT
    clipping: float | None = None
    merges_collectives: bool = False
    sequences_per_row: int = 1
    target: str = "bow"
    tiles: int = 1472

    @property
    def ipus(self):
        return len(self.memory_proportions) * self.replicas

    @property
    def samples(self):
        return self.micro_batch * self.accumulation * self.replicas * self.sequences_per_row


def on_ipus(first, *blocks):
    """The embeddings and the classifiers are on IPU 0, to which a pipeline of 8 IPUs may come round again."""
    return tuple(((first + stage) % 8, count) for stage, count in enumerate(blocks))


BASE = Config(768, 12, on_ipus(1, 8, 8, 8), 4, 32, 512, (0.28,) * 4)
LARGE = Config(1024, 16, on_ipus(0, 6, 14, 14, 14), 4, 8, 2048, (0.15, 0.25, 0.25, 0.25))
MLPERF_1 = replace(LARGE, sequence=512, masked=76, micro_batch=2, sequences_per_row=2, target="mk2")
MLPERF_2 = replace(
    MLPERF_1,
    micro_batch=3,
    vocabulary=30912,
    embedding_parts=4,
    splits_qkv=False,
    attention_dropout=True,
    state_off_chip=False,
    state_type=popart.DataType.FLOAT16,
    merges_collectives=True,
    target="bow",
)
CONFIGS = {
    "table_bert_base_128_pod16": BASE,
    "table_bert_base_512_pod16": replace(BASE, sequence=512, masked=76, micro_batch=8),
    "table_bert_large_128_pod16": LARGE,
    "mlperf10_bert_pod16": replace(MLPERF_1, accumulation=192, memory_proportions=(0.2, 0.2, 0.25, 0.25)),
    "mlperf10_bert_pod64": replace(
        MLPERF_1,
        blocks=on_ipus(1, 6, 6, 6, 6, 8, 8, 8),
        replicas=8,
        accumulation=96,
        memory_proportions=(1.0,) * 8,
        splits_qkv=False,
        state_off_chip=False,
    ),
    "mlperf20_bert_pod16": replace(
        MLPERF_2,
        blocks=on_ipus(1, 6, 7, 6, 7, 7, 7, 7, 1),
        replicas=2,
        accumulation=256,
        memory_proportions=(0.3,) * 8,
        clipping=1000.0,
    ),
    "mlperf20_bert_pod256": replace(
        MLPERF_2,
        blocks=on_ipus(1, 6, 6, 6, 7, 7, 7, 7, 2),
        replicas=32,
        accumulation=36,
        memory_proportions=(1.0,) * 8,
        clipping=100.0,
    ),
}


class Bert(Model):
    """Activations are [micro batch * sequence, hidden]."""

    def __init__(self, config):
        super().__init__()
        self.config, self.stage, self.ipu = config, 0, 0
        with self.on(0, "embeddings"):
            x = self.checkpoint(self.embed())
        for number, ipu in enumerate(ipu for ipu, blocks in config.blocks for _ in range(blocks)):
            with self.on(ipu, f"layer{number // 2}/{'feed_forward' if number % 2 else 'attention'}"):
                x = self.checkpoint(self.feed_forward(x)) if number % 2 else self.attend(x)
        with self.on(0, "classifiers"):
            self.loss = self.onnx.add([self.masked_word_loss(x), self.next_sentence_loss(x)])

    @contextmanager
    def on(self, ipu, scope):
        """Each change of IPU starts a stage."""
        self.stage, self.ipu = self.stage + (ipu != self.ipu), ipu
        with self.builder.virtualGraph(ipu), self.builder.pipelineStage(self.stage), self.builder.nameScope(scope):
            yield

    def checkpoint(self, x):
        return self.builder.checkpointOutput([x])[0]

    def matmul(self, a, b):
        product = self.onnx.matmul([a, b])
        self.builder.setAvailableMemoryProportion(product, self.config.memory_proportions[self.ipu])
        return product

    def dense(self, x, name, inputs, outputs):
        with self.builder.nameScope(name):
            product = self.matmul(x, self.weight("weight", inputs, outputs))
            return self.onnx.add([product, self.weight("bias", outputs, value=0)])

    def normalize(self, x):
        gain, bias = self.weight("gain", self.config.hidden, value=1), self.weight("bias", self.config.hidden, value=0)
        return self.graphcore.groupnormalization([x, gain, bias], 1, 1e-3)[0]

    def dropout(self, x):
        return self.onnx.dropout([x], 1, 0.1)[0]

    def embed(self):
        c = self.config
        self.mask = self.input("mask", np.float16, c.micro_batch, 1, 1, c.sequence)
        self.words = self.weight("words", c.vocabulary, c.hidden)
        tables = {"word": self.words, "position": self.weight("positions", 512, c.hidden)}
        tables["segment"] = self.weight("segments", 2, c.hidden)
        rows = [
            self.onnx.gather([tables[name], self.input(name, np.int32, c.micro_batch * c.sequence)]) for name in tables
        ]
        return self.dropout(self.normalize(self.onnx.sum(rows)))

    def attend(self, x):
        c, onnx = self.config, self.onnx
        width = c.hidden // c.heads
        if c.splits_qkv:
            parts = [self.dense(x, name, c.hidden, c.hidden) for name in ("query", "key", "value")]
        else:
            parts = onnx.split([self.dense(x, "qkv", c.hidden, 3 * c.hidden)], 3, axis=1)
        query, key, value = (
            onnx.transpose([self.reshape(part, c.micro_batch, c.sequence, c.heads, width)], order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = onnx.add([self.graphcore.scale([self.matmul(query, key)], width**-0.5), self.mask])
        weights = onnx.softmax([scores], axis=3)
        context = self.matmul(self.dropout(weights) if c.attention_dropout else weights, value)
        context = self.reshape(onnx.transpose([context], [0, 2, 1, 3]), -1, c.hidden)
        return self.normalize(onnx.add([x, self.dropout(self.dense(context, "projection", c.hidden, c.hidden))]))

    def feed_forward(self, x):
        hidden = self.config.hidden
        wide = self.graphcore.gelu([self.dense(x, "up", hidden, 4 * hidden)])
        return self.normalize(self.onnx.add([x, self.dropout(self.dense(wide, "down", 4 * hidden, hidden))]))

    def positions(self, x, first, count):
        c = self.config
        rows = self.reshape(x, c.micro_batch, c.sequence, c.hidden)
        return self.reshape(self.graphcore.slice([rows], [first + count], [first], [1]), -1, c.hidden)

    def masked_word_loss(self, x):
        c = self.config
        x = self.dense(self.positions(x, 0, c.masked), "transform", c.hidden, c.hidden)
        logits = self.matmul(self.normalize(self.graphcore.gelu([x])), self.onnx.transpose([self.words], [1, 0]))
        self.builder.setSerializeMatMul({logits}, "output_channels", c.embedding_parts, keep_precision=True)
        return self.classification_loss(logits, self.input("masked_words", np.int32, c.micro_batch * c.masked))

    def next_sentence_loss(self, x):
        c = self.config
        firsts = self.positions(x, c.masked, c.sequences_per_row)
        logits = self.dense(self.onnx.tanh([self.dense(firsts, "pool", c.hidden, c.hidden)]), "next", c.hidden, 2)
        return self.classification_loss(logits, self.input("is_next", np.int32, c.micro_batch * c.sequences_per_row))


def session_options(config):
    options = data_parallel_options(config.replicas, config.accumulation)
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = True
    options.autoRecomputation = popart.RecomputationType.Pipeline
    storage = popart.TensorStorage.OffChip if config.state_off_chip else popart.TensorStorage.OnChip
    options.optimizerStateTensorLocationSettings.location = popart.TensorLocation(
        storage, popart.ReplicatedTensorSharding.On
    )
    options.accumulateOuterFragmentSettings.schedule = popart.AccumulateOuterFragmentSchedule.OverlapMemoryOptimized
    options.replicatedCollectivesSettings.prepareScheduleForMergingCollectives = config.merges_collectives
    options.replicatedCollectivesSettings.mergeAllReduceCollectives = config.merges_collectives
    return options


def run(config):
    """Returns the session after one step, and the sequences a second."""
    lamb = popart.Adam(
        {"defaultLearningRate": (0.006, False), "defaultWeightDecay": (0.01, True), "lossScaling": (512, True)},
        mode=popart.AdamMode.LambNoBias,
        accum_type=popart.DataType.FLOAT16,
        accl1_type=config.state_type,
        accl2_type=config.state_type,
        clip_norm_settings=[popart.ClipNormSettings.clipAllWeights(config.clipping)] if config.clipping else [],
    )
    session = time_step(Bert(config), lamb, session_options(config), config.target, config.ipus, config.tiles)
    return session, config.samples / seconds_of(session)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=CONFIGS, nargs="?", default="table_bert_base_128_pod16")
    config = CONFIGS[parser.parse_args().run]
    session, rate = run(config)
    print(session.getSummaryReport())
    print(f"{config.samples:,} sequences on {config.ipus} IPUs: {rate:,.0f} a second")
