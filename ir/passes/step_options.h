#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/core/program.h"
#include "ir/passes/memory/options.h"

namespace tilestep::passes {

enum class ExchangeStrategy : std::uint8_t { JustInTime, OverlapInnerLoop, OverlapLoops };

/// How one input or anchor travels between the host and the device.
struct HostExchange {
  TileSet tileSet = TileSet::Compute;
  ExchangeStrategy strategy = ExchangeStrategy::JustInTime;  ///< Matters only on IO tiles.
  std::int64_t prefetchDepth = 1;
};

/// A Carried value stays on the chip as an input of the next micro-batch.
enum class AnchorType : std::uint8_t { All, EveryN, Final, Sum, Carried };

/// A value or variable that the host gets back.
struct Anchor {
  std::string name;
  AnchorType type = AnchorType::All;
  std::int64_t period = 1;  ///< Of EveryN, in micro-batches.
  HostExchange exchange;
  std::string input;  ///< The one that it is Carried to.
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

/// The order of the updates that follow a batch's micro-batches. The last two bring together the updates of different
/// IPUs that have state off the chip: by size, or only those of one shape.
enum class UpdateSchedule : std::uint8_t { AsListed, Serial, OverlapCycles, OverlapMemory };

struct AutomaticLossScaling {
  enum class Tracking : std::uint8_t { All, Products, Named };

  Tracking tracking = Tracking::All;
  std::vector<std::string> tracked;  ///< Forward values, for Named.
  double binEdge = 0.125;            ///< As a share of the largest float16.
  double threshold = 1e-7;           ///< The share of the elements that may lie beyond that.
  std::int64_t period = 1;           ///< In updates.
};

struct Training {
  std::string loss;
  Optimizer optimizer;
  bool accumulate = false;  ///< Update once per batch. Implied by more than one inner batch.
  GradientReduction reduction = GradientReduction::Sum;
  Recomputation recomputation = Recomputation::Off;
  bool fuseSoftmaxNll = true;
  bool forwardOnlyEntry = false;  ///< Adds the entry point `forwardOnlyEntryName`.

  bool hasWideLossScale = false;  ///< The loss scale may lie beyond the range of the loss's own type.
  std::optional<AutomaticLossScaling> automaticLossScaling;

  bool delaysUpdates = true;        ///< Otherwise a weight that is not accumulated is updated as soon as it can be.
  bool splitsGradientSums = false;  ///< Every term of a weight's gradient is accumulated by itself.
  std::optional<std::int64_t> mergedUpdateBytes;  ///< Weights are updated in groups of about this size.
  UpdateSchedule updateSchedule = UpdateSchedule::AsListed;
  Ints unscheduledIpus;  ///< These take no part in the schedules that overlap.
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
  /// For weights that only some replicas share. The others are shared by all.
  std::map<std::string, ReplicaGroups> weightGroups;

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
  /// For a balanced cut: the bytes of weights that it tries to keep each IPU within.
  std::optional<std::int64_t> roomForWeights;
  Pipelining pipelining = Pipelining::Off;

  std::optional<Training> training;
  /// If set, weights that are not trained are streamed, at most this many bytes at a time.
  std::optional<std::int64_t> streamedBytes;

  Locations locations;
  ExecutionPhases phases;
  BatchSerialization batchSerialization;
  CollectiveMerging collectives;

  /// Refuse what PopART refuses although it could run, such as a pipeline with fewer trips than stages.
  bool strict = false;

  bool hasPhases() const { return sharding == Sharding::Phases && phases.count > 1 && pipelining == Pipelining::Off; }
  /// The replicas that hold the same value of a weight.
  ReplicaGroups sharersOf(const std::string& weight) const {
    const auto found = weightGroups.find(weight);
    return found != weightGroups.end() ? found->second : ReplicaGroups{replicas, 1};
  }
};

}  // namespace tilestep::passes
