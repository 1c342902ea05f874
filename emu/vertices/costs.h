#pragma once

// What the costs of all vertices share.

#include "emu/device/vertex.h"

namespace tilestep::emu {

/// PopLibs' estimate for a float32 add is 11 + 6 x (29 + 3 x vectors) cycles, with 26 for 29 in float16. Every vertex
/// whose own overheads are not known is assumed to have these.
constexpr Cycles supervisorCycles = 11_cycles;
constexpr std::int64_t setUpIssues = 29;
constexpr std::int64_t float16SetUpIssues = 26;

constexpr bool isFloat8(DType dtype) { return dtype >= DType::Float8E4M3FN && dtype <= DType::Float8E5M2FNUZ; }

/// The elements that one issue takes. Integers and float64 have no vector instructions.
constexpr std::int64_t lanesOf(DType dtype) {
  if (isFloat8(dtype)) return 8;
  if (dtype == DType::Float16 || dtype == DType::Bool) return 4;
  return dtype == DType::Float32 || dtype == DType::BFloat16 ? 2 : 1;
}

/// The vectors that a worker gets when `elements` are shared out.
inline Issues vectorsOf(const Worker& worker, DType dtype, std::int64_t elements) {
  return worker.share(elements).inPiecesOf(lanesOf(dtype));
}

}  // namespace tilestep::emu
