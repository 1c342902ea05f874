"""The training examples against the published runs that they are configured as."""

import dataclasses
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from .places import ROOT
from .processes import call
from .tables import Tables, markdown

# Samples a second: from the logs of MLPerf Training 1.0 and 2.0, and from the table of Graphcore's performance results.
PUBLISHED = {
    "bert_pretraining": {
        "table_bert_base_128_pod16": 16_391,
        "table_bert_base_512_pod16": 3_656,
        "table_bert_large_128_pod16": 5_179,
        "mlperf10_bert_pod16": 1_420,
        "mlperf10_bert_pod64": 4_240,
        "mlperf20_bert_pod16": 2_306,
        "mlperf20_bert_pod256": 19_092,
    },
    "resnet50_training": {
        "mlperf20_resnet50_pod16": 43_133,
        "mlperf20_resnet50_pod64": 145_952,
        "mlperf20_resnet50_pod256": 425_354,
    },
}


def time_example(script: str, name: str, changes: Mapping[str, Any]) -> tuple[int, float, int]:
    """The samples of a step, the samples a second, and the bytes on the fullest tile."""
    sys.path.insert(0, str(ROOT / "examples"))
    example = importlib.import_module(script)
    config = dataclasses.replace(example.CONFIGS[name], **changes)
    session, rate = example.run(config)
    return config.samples, rate, max(tile.memory.total.includingGaps for tile in session.getReport().compilation.tiles)


def row(script: str, name: str, **changes: Any) -> list[str]:
    (samples, rate, fullest), process = call(__name__, "time_example", script=script, name=name, changes=changes)
    published = PUBLISHED[script][name]
    missing = samples / published - samples / rate
    figures = [f"{published:,}", f"{rate:,.0f}", f"{rate / published - 1:+.1%}", f"{missing * 1e3:,.0f} ms"]
    return [f"`{name}`", *figures, f"{fullest / 1024:.0f} KiB", f"{process.seconds:.0f} s, {process.peak_mib:,.0f} MiB"]


def tables() -> Tables:
    header = ["run", ">published", ">predicted", ">error", ">a step's missing time", ">fullest tile", ">to emulate"]
    yield "training", markdown(header, [row(script, name) for script, runs in PUBLISHED.items() for name in runs])
