#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/passes/parallel/teams.h"
#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Where the host meets an input or an anchor: a stream, or without host IO a variable.
struct Port {
  TensorType type;  ///< Of one micro-batch on one replica.
  StreamId stream;
  VariableId variable;
  std::int64_t transfers = 0;  ///< On the stream, per run and replica, in micro-batch order.
  bool isCarried = false;      ///< It is a variable that one micro-batch leaves to the next.
};

/// One IPU's copy of a hyper-parameter that is not constant. It holds Optimizer::get(name, weight) as a float32 scalar.
struct HyperParameterVariable {
  std::string name;
  std::string weight;  ///< Empty for the default.
  VariableId variable;
};

/// A model with the loops, transfers and training of one run around it. The model's variables keep their ids.
struct Step {
  Program program;  ///< Has the entry point "main".
  /// The same with its composites, and without copies, stashes and skew unless results depend on those. Its ids mean
  /// the same as `program`'s.
  Program reference;
  Teams teams;  ///< The replicas of `program` that stand for each of the reference's.

  std::map<std::string, Port> inputs;  ///< Only those that are used.
  std::map<std::string, Port> anchors;
  std::vector<VariableId> optimizerState;  ///< Under PopART's reserved names, such as "Accl1___w".
  std::vector<HyperParameterVariable> hyperParameters;
  VariableId seed;  ///< If a random op is left. Write the same uint32[2] on every replica: they still draw apart.
  std::map<std::string, TensorType> types;  ///< Of everything that has a name, gradients and variables included.

  /// What could not be done as asked, by its kind, with the first tensor that it concerns.
  std::map<std::string, std::string> warnings;

  std::int64_t stages = 1;
  Ints cuts;                  ///< Those that Sharding::Auto used.
  std::int64_t cutLimit = 0;  ///< The number of ops between which it can cut.
};

}  // namespace tilestep::passes
