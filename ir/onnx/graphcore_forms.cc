// The operators of ai.graphcore that are no composites, because they write a variable or have a graph to repeat.

#include <vector>

#include "ir/core/iterate.h"
#include "ir/onnx/control_flow.h"
#include "ir/ops/definition.h"
#include "ir/ops/graphcore/families.h"

namespace tilestep::onnx {
namespace {

/// An initializer is read once, so all its other users see the old value.
Items translateCopyVarUpdate(const FormCall& call) {
  Builder& builder = call.scope.builder;
  const Value old = call.input(0).tensor(), value = call.input(1).tensor();
  const Op* const read = builder.producerOf(old);
  if (read == nullptr || read->kind != OpKind::VariableRead) {
    throw Error("'{}' is no variable: only an initializer of a PopART session's main graph can be overwritten",
                call.node.input(0));
  }
  if (value.type() != old.type()) throw Error("a variable of {} cannot take a value of {}", old.type(), value.type());
  builder.write(read->variable(), value);
  return itemsOf({value});
}

/// For sequences [N] that are packed as runs of rows: the row of each of their first `count` elements, or -1.
Value rowsOf(Value offsets, Value lengths, std::int64_t count) {
  const Value within = ops::positions(offsets.builder(), {count}, 0);
  return select(within < ops::unsqueeze(lengths, -1), ops::unsqueeze(offsets, -1) + within, -1.0);
}

/// Its operands are the rows, offsets and lengths of each input, and then the offsets and lengths of the result. The
/// callback gets a batch of sequences at a time, padded with zeros.
Items translatePackedDataBlock(const FormCall& call) {
  Scope& scope = call.scope;
  const Values operands = tensorsOf(call.inputs);
  const Ints& longest = call.attributes.ints("maxSequenceLengths");
  const std::int64_t batch = call.attributes.integer("callbackBatchSize");
  const std::size_t inputs = longest.size();
  if (operands.size() != 3 * inputs + 2 || batch < 1) {
    throw Error("with {} maxSequenceLengths it needs {} inputs and a positive callbackBatchSize, but has {} and {}",
                inputs, 3 * inputs + 2, operands.size(), batch);
  }
  const std::int64_t sequences = operands.back().elements(), trips = ceilDiv(sequences, batch);

  LoopOperands loop;
  Subgraph callback(scope.builder, "callback", scope.import.options.evaluator);
  Values parameters;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value operand = operands[i];
    if (i % 3 == 0 && i / 3 < inputs) {
      if (operand.rank() == 0) throw Error("input {} must have rows, but is {}", i, operand.type());
      const Shape padded = ops::joined({batch, longest[i / 3]}, ops::part(operand.shape(), 1));
      checkShape(padded);
      parameters.push_back(callback.builder.parameter({operand.dtype(), padded}));
      loop.fixed.push_back(operand);
    } else {  // Empty sequences fill the last batch.
      ops::expectShape("each list of offsets or lengths", operand, {sequences});
      const Value numbers = ops::graphcore::asIndices(operand, "each list of offsets or lengths");
      loop.sequences.push_back(reshape(pad(numbers, {0}, {trips * batch - sequences}), {trips, batch}));
    }
  }
  const Values results = tensorsOf(Scope(scope, callback).run(graphOf(call.node, "callback"), itemsOf(parameters)));
  if (results.size() != 1 || results[0].rank() < 2 || results[0].dim(0) != batch) {
    throw Error("the callback must have one output, with a batch of {} padded sequences", batch);
  }
  callback.builder.setResults(results);
  append(loop.fixed, callback.captured());
  const Shape packed = ops::joined({call.attributes.integer("resultSize")}, ops::part(results[0].shape(), 2));
  checkShape(packed);
  loop.states = {scope.builder.fill({results[0].dtype(), packed}, 0)};

  const auto trip = [&](Builder& builder, const LoopOperands& now) {
    const auto rows = [&](std::size_t i, std::int64_t count) {
      return rowsOf(now.sequences[2 * i], now.sequences[2 * i + 1], count);
    };
    Values arguments = now.fixed;
    for (std::size_t i = 0; i < inputs; ++i) arguments[i] = take(arguments[i], rows(i, longest[i]), 0);
    const Value result = builder.call(callback.builder.graphId(), arguments)[0];
    return LoopResults{{put(now.states[0], rows(inputs, result.dim(1)), result, 0)}};
  };
  return itemsOf(iterate(scope.builder, "packed_batch", trips, loop, trip).states);
}

}  // namespace

std::span<const Form> graphcoreForms() {
  static const std::vector<Form> forms{
      {"ai.graphcore::CopyVarUpdate", 1, translateCopyVarUpdate},
      {"ai.graphcore::PackedDataBlock",
       1,
       translatePackedDataBlock,
       {"maxSequenceLengths", "resultSize", "callbackBatchSize"}},
  };
  return forms;
}

}  // namespace tilestep::onnx
