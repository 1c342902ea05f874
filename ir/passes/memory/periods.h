#pragma once

// Time is cut into periods, and a tensor that is off the chip is loaded once for each period that reads it. With
// execution phases, each phase is one. Otherwise each stage has two: its forward ops, and the rest.

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Gives each op of a forward graph its execution phase, and orders the ops by those. Ops without one of their own are
/// shared out so that the phases read about equal bytes of weights.
void assignPhases(Program& program, GraphId graph, std::int64_t count);

/// The period that an op of a micro-batch asks for. Unset if any will do.
std::optional<std::int64_t> periodWantedBy(const Op& op, const StepOptions& options);

/// Orders a micro-batch by periods, and gives each op its own in place of its execution phase.
void orderByPeriod(Program& program, GraphId microBatch, const StepOptions& options);

/// After that. In the update, the periods are the rounds of its schedule.
inline std::int64_t periodOf(const Op& op) { return op.context.annotations.executionPhase.value_or(0); }

/// For how many periods a tensor stays on the chip after one that uses it, if it will be used again by then.
inline std::int64_t residenceOf(const StepOptions& options) { return options.hasPhases() ? 2 : 0; }

}  // namespace tilestep::passes
