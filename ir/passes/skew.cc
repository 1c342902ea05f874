#include "ir/passes/skew.h"

#include <algorithm>
#include <map>

#include "ir/base/error.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// A value of the body in one trip.
using Instance = std::pair<ValueId, std::int64_t>;
using Instances = std::map<Instance, Value>;

class Skew {
 public:
  Skew(const Graph& body, std::int64_t trips, const std::vector<Slot>& slots)
      : body_(body), trips_(trips), slots_(slots), order_(range(std::ssize(slots))) {
    std::ranges::stable_sort(order_, {}, [&](std::int64_t op) { return slots[op].turn; });
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const std::int64_t offset = slots[i].offset;
      for (const ValueId input : operandsOf(body.ops[i])) {
        Lifetime& lifetime = lifetimes_.at(input);
        ensure(lifetime.made <= slots[i], "skew runs no op before its operands");
        lifetime.lastUse = std::max(lifetime.lastUse, offset);
      }
      for (const ValueId output : body.ops[i].outputs) lifetimes_[output] = {slots[i], offset};
    }
  }

  std::vector<Peeled> emit(Builder& builder) const {
    const auto [earliest, latest] = std::ranges::minmax(slots_, {}, &Slot::offset);
    const std::int64_t steadyBegin = latest.offset, steadyEnd = earliest.offset + trips_;
    Instances instances;
    std::vector<Peeled> peeled;
    for (std::int64_t cycle = earliest.offset; cycle < latest.offset + trips_;) {
      if (cycle == steadyBegin && steadyEnd - steadyBegin > 1) {
        emitSteadyState(builder, instances, steadyBegin, steadyEnd);
        peeled.push_back({.cycle = cycle});
        cycle = steadyEnd;
      } else {
        for (const std::int64_t op : emitCycle(builder, instances, cycle)) peeled.push_back({op, cycle});
        ++cycle;
      }
    }
    return peeled;
  }

 private:
  struct Lifetime {
    Slot made;
    std::int64_t lastUse = 0;  ///< An offset.
  };

  /// Returns the ops that are active in `cycle`.
  Ints emitCycle(Builder& builder, Instances& instances, std::int64_t cycle) const {
    Ints active;
    for (const std::int64_t index : order_) {
      const Op& op = body_.ops[index];
      const std::int64_t trip = cycle - slots_[index].offset;
      if (trip < 0 || trip >= trips_) continue;
      Values inputs;
      for (const ValueId input : op.inputs) inputs.push_back(input ? instances.at({input, trip}) : Value{});
      const Values outputs = builder.clone(body_, op, inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) instances[{op.outputs[i], trip}] = outputs[i];
      active.push_back(index);
    }
    return active;
  }

  /// What was made before a cycle of the steady state and is used in it or later.
  std::vector<Instance> liveInto(std::int64_t cycle) const {
    std::vector<Instance> live;
    for (const auto& [value, lifetime] : lifetimes_) {
      for (std::int64_t offset = lifetime.made.offset + 1; offset <= lifetime.lastUse; ++offset) {
        live.emplace_back(value, cycle - offset);
      }
    }
    return live;
  }

  Values carriedInto(const Instances& instances, std::int64_t cycle) const {
    Values carried;
    for (const Instance& instance : liveInto(cycle)) carried.push_back(instances.at(instance));
    return carried;
  }

  Instances receivedIn(std::int64_t cycle, const Values& carried) const {
    Instances instances;
    auto next = carried.begin();
    for (const Instance& instance : liveInto(cycle)) instances[instance] = *next++;
    return instances;
  }

  void emitSteadyState(Builder& builder, Instances& instances, std::int64_t begin, std::int64_t end) const {
    const Values initial = carriedInto(instances, begin);
    const GraphId steady = builder.subgraph(body_.name, builder.graph().typesOf(idsOf(initial)),
                                            [&](Builder& inner, const Values& parameters) {
                                              Instances local = receivedIn(begin, parameters);
                                              emitCycle(inner, local, begin);
                                              return carriedInto(local, begin + 1);
                                            });
    instances = receivedIn(end, builder.loop(steady, end - begin, initial));
  }

  const Graph& body_;
  std::int64_t trips_;
  const std::vector<Slot>& slots_;
  Ints order_;
  std::map<ValueId, Lifetime> lifetimes_;
};

}  // namespace

std::vector<Peeled> emitSkewedLoop(Builder& builder, const Graph& body, std::int64_t trips,
                                   const std::vector<Slot>& slots) {
  ensure(slots.size() == body.ops.size(), "skew has a slot for each op");
  return slots.empty() ? std::vector<Peeled>{} : Skew(body, trips, slots).emit(builder);
}

}  // namespace tilestep::passes
