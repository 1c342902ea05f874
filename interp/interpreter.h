#pragma once

#include <memory>

#include "ir/core/engine.h"

namespace tilestep::interp {

/// The ground truth. It ignores placement and annotations, and runs each replica up to its next collective.
/// Takes a Program after any pass.
std::unique_ptr<Engine> makeInterpreter(Program program);

/// The results of one graph on one replica, with variables at their initial values. It is an Evaluator.
std::vector<Tensor> evaluate(const Program& program, GraphId graph, const std::vector<Tensor>& arguments);

}  // namespace tilestep::interp
