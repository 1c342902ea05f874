#include "ir/passes/memory/serialize_batch.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/memory/batch_axes.h"
#include "ir/passes/refusal.h"

namespace tilestep::passes {
namespace {

class Slicer {
 public:
  Slicer(Step& step, GraphId graph, const StepOptions& options)
      : rebuild_(step.program, graph),
        builder_(rebuild_.builder),
        old_(rebuild_.old),
        options_(options),
        factor_(options.batchSerialization.factor) {
    for (const ValueId id : old_.parameters) {
      const ValueInfo& input = old_[id];
      rebuild_.values[id] = builder_.parameter(input.type, input.name);
      const bool isSeed = options.takesSeed && id == old_.parameters.back();
      if (isSeed || input.type.rank() == 0 || rebuild_.flow.consumersOf(id).empty()) continue;
      const std::int64_t batch = input.type.shape[0];
      if (batch < factor_) {
        throw Refusal("small_batch", "the batch of '{}' is {}, so it cannot be cut into {} slices", input.name, batch,
                      factor_);
      }
      if (batch % factor_ == 0) {
        axes_[id] = 0;
      } else {
        step.warnings.try_emplace("uneven_batch", input.name);
      }
    }
  }

  void emit() {
    for (const Op& op : old_.ops) add(op);
    endStretch();
    Values results;
    for (const ValueId id : old_.results) results.push_back(whole(id));
    builder_.setResults(results);
  }

 private:
  /// Whether the slices are joined between two ops.
  bool areApart(const OpContext& lhs, const OpContext& rhs) const {
    const BatchSerialization& how = options_.batchSerialization;
    return (how.joinsAtIpus && lhs.ipu != rhs.ipu) || (how.joinsAtStages && lhs.stage != rhs.stage) ||
           (how.joinsAtPhases && options_.hasPhases() &&
            lhs.annotations.executionPhase != rhs.annotations.executionPhase);
  }

  static bool isForward(const Op& op) { return op.context.phase == Phase::Forward; }

  std::optional<BatchCut> cutOf(const Op& op) const {
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const auto axis = axes_.find(op.inputs[i]);
      if (axis == axes_.end()) continue;
      if (std::optional<BatchCut> cut = batchCutOf(old_, op, i, axis->second, factor_)) return cut;
    }
    return std::nullopt;
  }

  void add(const Op& op) {
    const auto readsAnyOf = [&](const std::set<ValueId>& values) {
      return std::ranges::any_of(op.inputs, [&](ValueId input) { return values.contains(input); });
    };
    const std::optional<BatchCut> cut = cutOf(op);
    for (const ValueId output : op.outputs) {
      if (cut && cut->result) axes_[output] = *cut->result;
    }
    if (cut && !cut->runsWhole) {
      const Op* const first = stretch_.sliced.empty() ? &op : stretch_.sliced.front().first;
      if (readsAnyOf(stretch_.madeAtEnd) || isForward(*first) != isForward(op) ||
          areApart(first->context, op.context)) {
        endStretch();
      }
      stretch_.sliced.emplace_back(&op, *cut);
      (cut->result ? stretch_.madeInSlices : stretch_.madeAtEnd).insert(op.outputs.begin(), op.outputs.end());
      return;
    }
    const bool keepsOrder = hasSideEffects(builder_.program(), op) || (isEffect(op.kind) && stretch_.hasEffects);
    if (!keepsOrder && !readsAnyOf(stretch_.madeInSlices) && !readsAnyOf(stretch_.madeAtEnd)) return emitWhole(op);
    stretch_.atEnd.push_back(&op);
    stretch_.madeAtEnd.insert(op.outputs.begin(), op.outputs.end());
    stretch_.hasEffects |= keepsOrder;
  }

  void endStretch() {
    const Stretch stretch = std::exchange(stretch_, {});
    for (const std::int64_t index : range(stretch.sliced.empty() ? 0 : factor_)) {
      for (const auto& [op, cut] : stretch.sliced) emitSlice(*op, cut, index);
    }
    for (const Op* op : stretch.atEnd) emitWhole(*op);
  }

  void emitWhole(const Op& op) {
    Values inputs;
    for (const ValueId input : op.inputs) inputs.push_back(whole(input));
    rebuild_.keep(op, inputs);
    const auto isRepetition = [&](ValueId id) { return repetitions_.contains(id); };
    const bool isFill = op.kind == OpKind::Constant && op.attributes.tensor("value").rank() == 0;
    if (isFill || op.kind == OpKind::Broadcast ||
        (isElementwise(op.kind) && std::ranges::all_of(op.inputs, isRepetition))) {
      repetitions_.insert(op.outputs[0]);
    }
  }

  void enter(const OpContext& context, std::int64_t index) {
    builder_.context = context;
    builder_.context.annotations.batchSlice = index;
  }

  /// The op on operands that are slices, whose results then have the batch on `axis`.
  Values repeatOnSlices(const Op& op, const Values& inputs, OptionalAxis axis) {
    Attributes attributes = op.attributes;
    for (const char* name : {"shape", "sizes"}) {
      if (!axis || !attributes.has(name)) continue;
      Ints shape = attributes.ints(name);
      shape[*axis] /= factor_;
      attributes.set(name, std::move(shape));
    }
    return builder_.primitive(op.kind, inputs, std::move(attributes));
  }

  void emitSlice(const Op& op, const BatchCut& cut, std::int64_t index) {
    Values inputs;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      inputs.push_back(cut.operands[i] ? sliceOf(op.inputs[i], *cut.operands[i], index, op) : whole(op.inputs[i]));
    }
    enter(op.context, index);
    const Values results = repeatOnSlices(op, inputs, cut.result);
    if (cut.result) {
      for (std::size_t i = 0; i < results.size(); ++i) slices_[op.outputs[i]].push_back(results[i]);
      return;
    }
    Value& total = rebuild_.values[op.outputs[0]];
    total = index == 0 ? results[0] : stored(binary(cut.combiner, total, results[0]));
    if (index == factor_ - 1) total.named(old_[op.outputs[0]].name);
  }

  Value whole(ValueId id) {
    Value& value = rebuild_.values[id];
    if (value) return value;
    builder_.context = rebuild_.flow.producerOf(id)->context;
    return value = concat(slices_.at(id), axes_.at(id)).named(old_[id].name);
  }

  Value sliceOf(ValueId id, std::int64_t axis, std::int64_t index, const Op& user) {
    const Op* const producer = rebuild_.flow.producerOf(id);
    if (const auto own = slices_.find(id); own != slices_.end() && axes_.at(id) == axis) {
      // What the backward pass needs stays in slices.
      const bool isJoined = isForward(*producer) == isForward(user) && areApart(producer->context, user.context) &&
                            !options_.batchSerialization.movesSlices;
      if (!isJoined) return own->second.at(index);
    }
    Value& part = cuts_[{id, axis, index, user.context.place().ipu, stageOf(user), user.context.phase,
                         user.context.annotations.executionPhase}];
    if (part) return part;
    const std::int64_t size = old_[id].type.shape[axis] / factor_;
    if (!repetitions_.contains(id)) {
      const Value all = whole(id);
      enter(contextBeside(user.context, "BatchSlice", old_[id].name), index);
      return part = sliceAxis(all, axis, index * size, size);
    }
    // A mask of random numbers, say, is made a slice at a time.
    Values inputs;
    for (const ValueId input : producer->inputs) {
      inputs.push_back(old_[input].type.shape[axis] == 1 ? whole(input) : sliceOf(input, axis, index, user));
    }
    enter(user.context, index);
    builder_.context.origin = producer->context.origin;
    return part = repeatOnSlices(*producer, inputs, axis)[0];
  }

  struct Stretch {
    std::vector<std::pair<const Op*, BatchCut>> sliced;
    std::vector<const Op*> atEnd;  ///< The ops that wait for all its slices.
    std::set<ValueId> madeInSlices;
    std::set<ValueId> madeAtEnd;
    bool hasEffects = false;
  };

  Rebuild rebuild_;
  Builder& builder_;
  const Graph& old_;
  const StepOptions& options_;
  std::int64_t factor_;
  Stretch stretch_;
  std::map<ValueId, std::int64_t> axes_;
  std::map<ValueId, Values> slices_;  ///< Of the values that are made in slices.
  std::set<ValueId> repetitions_;     ///< Values that follow, element by element, from broadcasts and fills.
  /// The slices that have been cut from whole values, by where and when they are used.
  std::map<std::tuple<ValueId, std::int64_t, std::int64_t, std::int64_t, std::int64_t, Phase, OptionalAxis>, Value>
      cuts_;
};

}  // namespace

void serializeBatch(Step& step, GraphId microBatch, const StepOptions& options) {
  Program& program = step.program;
  const auto expandAny = [](Builder& builder, const Graph&, const Op& op, const Values& inputs) {
    return op.kind == OpKind::Composite ? std::optional(expandAsNew(builder, op, inputs)) : std::nullopt;
  };
  while (std::ranges::count(program[microBatch].ops, OpKind::Composite, &Op::kind) > 0) {
    rewriteGraph(program, microBatch, expandAny);
  }
  removeDeadOps(program, microBatch);
  Slicer(step, microBatch, options).emit();
  removeDeadOps(program, microBatch);
}

}  // namespace tilestep::passes
