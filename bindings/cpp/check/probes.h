#pragma once

// A rewrite of a program of primitives, which lets the interpreter judge values that were computed elsewhere.

#include <map>
#include <set>
#include <string>

#include "ir/core/program.h"

namespace tilestep {

/// A point at which the program shows the host a value. Each transfer is one occurrence of it.
struct Probe {
  std::string name;
  std::string op;
  /// Of the roundings between the probes before it and its last rounding. See varianceOf.
  double variance = 0;
  /// If it ends a sum: the largest term, which is stored here just before each occurrence.
  StreamId termScale;
  /// The program goes on with the value that it then loads from here. An output has none.
  StreamId substitute;
};

/// The name under which a stream to the host is probed.
std::string outputKey(const Stream& stream);

/// Probes the values and outputs in `names`. The result is by the stream on which each is stored.
/// `halfPartials` says that float16 dot and conv ops without a hint sum in float16.
std::map<StreamId, Probe> insertProbes(Program& program, const std::set<std::string>& names, bool halfPartials);

}  // namespace tilestep
