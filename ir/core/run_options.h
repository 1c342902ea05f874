#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/numerics/dtype.h"

namespace tilestep {

enum class Backend : std::uint8_t {
  Interpreter,
  Emulator,
  Check,  ///< The emulator, showing its values to the interpreter, which throws Disagreement for a wrong one.
};

/// When inputs and outputs cross the host link. The two that overlap need IO tiles.
enum class Strategy : std::uint8_t { JustInTime, OverlapInnerLoop, OverlapLoops };

/// What a float32 model computes in. Float8 is for the operands of products, and the rest is then float16.
enum class Precision : std::uint8_t { Float32, Float16, BFloat16, Float8 };

enum class OptimizerKind : std::uint8_t { Sgd, Adam, Lamb };

/// The names are those of the command line, such as "emu" and "just-in-time".
std::string_view nameOf(Backend backend);
std::string_view nameOf(Strategy strategy);
std::string_view nameOf(Precision precision);
std::string_view nameOf(OptimizerKind optimizer);

/// What users choose for a run, in any front end. Passes, lowering and the machine each read their own from here.
/// bindings/cpp/option_table.cc gives each field its name and its help.
struct RunOptions {
  std::map<std::string, std::int64_t> dimensions;
  std::uint64_t seed = 0;  ///< Of random inputs, random ops and stochastic rounding.

  /// Inputs and outputs gain these leading dimensions, each only when above 1.
  std::int64_t batches = 1;
  std::int64_t innerBatches = 1;
  std::int64_t replicas = 1;

  Precision precision = Precision::Float32;
  std::vector<std::string> keepFloat32;  ///< Shell patterns for the types or names of ops.
  /// From an output to the input that it is in the next batch. A * matches alike on both sides.
  std::map<std::string, std::string> carry;

  std::string train;  ///< The loss. Empty for inference.
  OptimizerKind optimizer = OptimizerKind::Sgd;
  std::optional<double> learningRate;
  std::vector<std::string> freeze;  ///< Shell patterns for weights that are not trained.
  bool recompute = false;

  Backend backend = Backend::Emulator;
  bool timingOnly = false;  ///< Moves and computes no payloads, and gives the same cycles. Streams are not served.
  bool clocked = false;     ///< Ticks every tile's barrel and ports on a clock, and gives the same cycles.
  std::string vcd;          ///< A waveform file, which implies `clocked`, and the half-open ranges that it covers.
  std::optional<std::pair<std::int64_t, std::int64_t>> vcdTiles;
  std::optional<std::pair<std::int64_t, std::int64_t>> vcdCycles;
  /// Without it, one batch of inputs starts on the tiles and the outputs stay there.
  bool hostIo = true;
  /// The host spends time on putting each item of such a stream into the order that the tiles have.
  bool rearrangeInputsOnHost = false;
  bool rearrangeOutputsOnHost = false;

  std::string target = "mk2";              ///< A preset or a TOML file...
  std::map<std::string, std::string> set;  ///< ...and changes to its keys, such as {"tile.count", "64"}.
  std::int64_t ipus = 1;
  std::vector<std::int64_t> cuts;  ///< The op at which each IPU after the first starts. Empty for a balanced cut.
  bool pipeline = false;
  std::int64_t tensorParallel = 1;  ///< The IPUs that share the work of each of those.
  bool streamWeights = false;
  std::int64_t ioTiles = 0;
  Strategy strategy = Strategy::JustInTime;
  Partials partials = Partials::Float;  ///< Of float16 products that have none of their own.
  bool stochasticRounding = false;
  /// The share of a tile's memory for the temporaries of products that have none of their own. Unset, they may take
  /// all the room that is left.
  std::optional<double> memoryProportion;
  bool outlining = true;  ///< Equal steps share their code.
  /// The least that a repeated run of steps must be worth to share its code. See docs/machine.md.
  std::optional<double> outlineThreshold;
  /// Stops the run at the first op that makes a NaN or an infinity.
  bool floatingPointChecks = false;

  std::string profile;  ///< A folder for profile.pop.
};

}  // namespace tilestep
