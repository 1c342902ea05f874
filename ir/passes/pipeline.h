#pragma once

#include <functional>
#include <optional>

#include "ir/core/builder.h"
#include "ir/core/run_options.h"
#include "ir/passes/step.h"

namespace tilestep::passes {

/// What a front end hands over: a model to make a step of, or a program that has its entry points already.
struct Source {
  Program program;
  /// A model's. It computes one micro-batch: its parameters are the inputs, and its weights are constants or variables.
  /// Inputs, anchors and the loss are found by their values' names. A variable that is already named like optimizer
  /// state is used as that state, so that training resumes.
  GraphId forward;
  StepOptions step;
  /// For a program that is an unfinished Step's: that step's reference.
  std::optional<Program> reference;
};

struct Watch {
  /// Sees the program after each pass, also one that had nothing to do. `graph` is a model's micro-batch until that has
  /// its loops, and otherwise "main".
  std::function<void(std::string_view pass, const Program&, GraphId graph)> observer;
  /// The pass after which to stop. The rest can be run later, on the step's program.
  std::string last;
};

/// The passes, in order.
std::vector<std::string> passNames();

/// Runs them. The result holds only primitives, unless it was stopped early.
Step runPasses(Source source, const RunOptions& options, const Evaluator& evaluator, const Watch& watch = {});

}  // namespace tilestep::passes
