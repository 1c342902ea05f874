#pragma once

// Loops that walk along tensors: recurrent layers, ONNX's Scan, and the tapes of a loop's gradient.

#include <functional>
#include <string>

#include "ir/core/builder.h"

namespace tilestep {

/// One list after another, as the operands of a graph are.
Values chained(std::initializer_list<Values> lists);

/// What a loop works on, and what one of its trips sees of that.
struct LoopOperands {
  Values states;     ///< Each trip gives their next values.
  Values sequences;  ///< Trip i sees element i of their first axis.
  Values fixed;      ///< The same on every trip. Some may be unset.
};

/// Of a trip: the next states, and its element of each stack. Of a loop: the last states, and the whole stacks.
struct LoopResults {
  Values states;
  Values stacks;
};

/// Emits one trip into the given builder, from the given operands alone.
using TripBody = std::function<LoopResults(Builder&, const LoopOperands&)>;

/// Runs `body` `trips` times. The body is called once, so a program's size does not follow the number of trips.
///
/// Reading or writing one element of a tensor at an index that is known only at run time involves the whole tensor:
/// every tile that holds some of it, or a copy of it, as does the gradient. So a long loop becomes a nest of short
/// ones, each of which hands blocks to the next, and what a trip costs does not depend on how many there are.
LoopResults iterate(Builder& builder, const std::string& name, std::int64_t trips, const LoopOperands& operands,
                    const TripBody& body);

}  // namespace tilestep
