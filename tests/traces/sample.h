#pragma once

#include <vector>

#include "traces/profile.h"

namespace tilestep::traces {

/// The steps of sampleProgram().
enum SampleStep : std::int64_t { MatMul, HandOver, CopyBegin, CopyMid, CopyEnd, LinkCopy, Main };

/// One IPU of four compute tiles and two IO tiles, at 1 GHz.
inline StaticProgram sampleProgram() {
  const StepPart io{.onIoTiles = true};
  return {
      .machine = {.name = "toy", .clockHz = 1e9, .tilesPerIpu = 6, .ioTiles = 2, .bytesPerTile = 1000},
      .options = {{"strategy", "overlap-loops"}},
      .operations = {{"MatMul", "dense", "encoder", "model.py", 12, "forward", 1}, {"HostLoad", "x"}},
      .tables = {{0, {100, 100, 40}}, {1, {20, 20}}, {4, {10, 10}}},
      .steps =
          {
              {.kind = StepKind::Compute,
               .name = "encoder/dense",
               .operation = 0,
               .vertex = "Amp",
               .parts = {{.cyclesByTile = 0}},
               .flops = 640,
               .lowerBound = 25},
              {.kind = StepKind::Exchange,
               .operation = 1,
               .parts = {{.cyclesByTile = 1, .bytesIn = 64}, {.onIoTiles = true, .cyclesByTile = 2, .bytesOut = 64}},
               .lowerBound = 8},
              {.kind = StepKind::StreamBegin, .operation = 1, .parts = {io}},
              {.kind = StepKind::StreamMid,
               .operation = 1,
               .parts = {{.onIoTiles = true, .bytesIn = 64}},
               .lowerBound = 32},
              {.kind = StepKind::StreamEnd, .operation = 1, .parts = {io}},
              {.kind = StepKind::LinkExchange, .parts = {{}}},
              {.kind = StepKind::Sequence, .children = {CopyBegin, CopyMid, CopyEnd, HandOver, MatMul}},
          },
      .entries = {{"main", Main}},
      .liveness = {CopyBegin, CopyMid, CopyEnd, HandOver, MatMul},
      .buffers = {{.name = "w", .kind = BufferKind::Variable}, {.name = "x", .address = 100, .live = {{1, 4}}}},
      .memory = {{{600, 900, 300, 0, 0, 0}, {500, 900, 300, 0, 0, 0}}},
  };
}

inline Event onCompute(std::int64_t step, std::int64_t start, std::int64_t end) { return {step, 0, false, start, end}; }
inline Event onIo(std::int64_t step, std::int64_t start, std::int64_t end) { return {step, 0, true, start, end}; }

inline void play(Recorder& recorder, const std::vector<Event>& events, std::int64_t cycles) {
  recorder.beginRun("main");
  for (const Event& event : events) recorder.record(event);
  recorder.endRun(cycles);
}

}  // namespace tilestep::traces
