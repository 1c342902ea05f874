#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/core/program.h"

namespace tilestep::passes {

enum class ExchangeStrategy : std::uint8_t { JustInTime, OverlapInnerLoop, OverlapLoops };

/// How one input or anchor travels between the host and the device.
struct HostExchange {
  TileSet tileSet = TileSet::Compute;
  ExchangeStrategy strategy = ExchangeStrategy::JustInTime;  ///< Matters only on IO tiles.
  std::int64_t prefetchDepth = 1;
};

enum class AnchorType : std::uint8_t { All, EveryN, Final, Sum };

/// A value or variable that the host gets back.
struct Anchor {
  std::string name;
  AnchorType type = AnchorType::All;
  std::int64_t period = 1;  ///< Of EveryN, in micro-batches.
  HostExchange exchange;
};

struct HyperParameter {
  double value = 0;
  bool isConstant = true;  ///< Otherwise it is a variable, which the host may change between runs.
};

/// By PopART's names for one weight: "learningRate", "weightDecay", "momentum", "dampening", "velocityScaling",
/// "nesterov", "beta1", "beta2", "eps", "maxWeightNorm", "alpha" and "lossScaling".
using HyperParameters = std::map<std::string, HyperParameter>;

enum class UpdateRule : std::uint8_t { Sgd, Adam, AdaMax, Lamb, AdaGrad, RmsProp, CenteredRmsProp, AdaDelta };

/// Weights whose gradients are scaled together, so that their joint L2 norm is at most `maxNorm`.
struct ClipGroup {
  std::optional<std::vector<std::string>> weights;  ///< Unset for all.
  double maxNorm = 1;
};

struct Optimizer {
  UpdateRule rule = UpdateRule::Sgd;
  HyperParameters defaults;                         ///< Must hold every one that the rule uses.
  std::map<std::string, HyperParameters> specific;  ///< Overrides, by weight.
  std::vector<ClipGroup> clipping;

  bool biasCorrection = true;      ///< Of Adam and Lamb.
  bool l2Regularization = false;   ///< Weight decay joins the gradient, not the update. SGD's always does.
  bool combinedVelocity = true;    ///< SGD stores its velocity already decayed for the next update.
  bool tensorFlowVariant = false;  ///< Of RMSProp.

  /// Unset: the weight's dtype for the accumulator and for momentum, and at least float32 for the others.
  std::optional<DType> accumulatorType;
  std::array<std::optional<DType>, 3> stateTypes;

  /// The setting in force for `weight`; throws if there is none.
  const HyperParameter& get(const std::string& name, const std::string& weight = {}) const;
};

/// How the gradients of micro-batches and replicas combine. Mean divides their sum in the update. RunningMean
/// holds the mean of those so far, which neither overflows nor loses small gradients.
enum class GradientReduction : std::uint8_t { Sum, Mean, RunningMean };

enum class Recomputation : std::uint8_t { Off, Standard, NormOnly, All, Pipeline };

struct Training {
  std::string loss;
  Optimizer optimizer;
  bool accumulate = false;  ///< Update once per batch. Implied by more than one inner batch.
  GradientReduction reduction = GradientReduction::Sum;
  Recomputation recomputation = Recomputation::Off;
  bool fuseSoftmaxNll = true;
  /// For weights that only some replicas share. The others are shared by all.
  std::map<std::string, ReplicaGroups> weightGroups;
  bool forwardOnlyEntry = false;  ///< Adds the entry point `forwardOnlyEntryName`.
};

inline constexpr const char* forwardOnlyEntryName = "implicitPipeliningFwdOnly";

/// Off ignores IPU annotations and Manual needs them. Auto cuts a model that has none. With Phases, the execution
/// phases take turns on the IPUs.
enum class Sharding : std::uint8_t { Off, Manual, Auto, Phases };

/// Both modes give the same schedule. They differ in what PopART refuses, and only Implicit names restored values.
enum class Pipelining : std::uint8_t { Off, Implicit, Explicit };

/// What one run does: `batches` times `innerBatches` micro-batches on each of `replicas`.
struct StepOptions {
  std::int64_t batches = 1;
  std::int64_t innerBatches = 1;
  std::int64_t replicas = 1;

  std::vector<Anchor> anchors;
  std::map<std::string, HostExchange> inputs;  ///< By name; others have the default.
  /// Without it, each input and anchor is a variable that holds one micro-batch.
  bool hostIo = true;
  bool mergeTransfers = true;
  bool folds = true;  ///< Otherwise arithmetic on constants stays in the reference.
  /// The graph's last parameter is no input but a uint32[2] seed, which is fresh for each micro-batch and replica.
  bool takesSeed = false;

  Sharding sharding = Sharding::Off;
  std::int64_t ipus = 1;  ///< Per replica, for Auto and Phases.
  /// For Auto: where each IPU after the first starts, ascending, in (0, Step::cutLimit). Empty for a balanced cut.
  Ints cuts;
  std::vector<double> splitRatios;  ///< For a balanced cut: each IPU's share. Empty for equal ones.
  std::int64_t tilesPerIpu = 1472;  ///< For a balanced cut: weighs an op's size against its fixed cost.
  Pipelining pipelining = Pipelining::Off;

  std::optional<Training> training;

  /// Refuse what PopART refuses although it could run, such as a pipeline with fewer trips than stages.
  bool strict = false;
};

}  // namespace tilestep::passes
