#include "ir/passes/ordering.h"

#include <algorithm>
#include <limits>
#include <map>
#include <variant>

#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// The first alternative is the host's output, which keeps its order.
using Resource = std::variant<std::monostate, VariableId, RemoteBufferId, StreamId>;

/// Notes what an op uses, itself or in its graphs, and whether it changes that.
void addUses(const Program& program, const Op& op, std::map<Resource, bool>& uses) {
  using enum OpKind;
  if (op.kind == VariableRead || op.kind == VariableWrite) {
    uses[op.variable()] |= op.kind == VariableWrite;
  } else if (op.kind == RemoteLoad || op.kind == RemoteStore) {
    uses[op.remoteBuffer()] |= op.kind == RemoteStore;
  } else if (op.kind == HostLoad || op.kind == HostStore) {
    uses[op.stream()] = true;
  } else if (isEffect(op.kind) || op.attributes.flag(effectsFlag)) {
    uses[{}] = true;
  }
  for (const GraphId callee : op.graphs) {
    for (const Op& inner : program[callee].ops) addUses(program, inner, uses);
  }
}

}  // namespace

std::vector<Ints> predecessorsOf(const Program& program, const Graph& graph) {
  struct History {
    Ints change;  ///< The last, if there has been one...
    Ints reads;   ///< ...and the reads since.
  };
  std::map<Resource, History> histories;
  const Dataflow flow(graph);
  std::vector<Ints> all;
  for (const Op& op : graph.ops) {
    Ints& before = all.emplace_back();
    for (const ValueId input : operandsOf(op)) {
      if (const Op* producer = flow.producerOf(input)) before.push_back(producer - graph.ops.data());
    }
    std::map<Resource, bool> uses;
    addUses(program, op, uses);
    for (const auto& [resource, changes] : uses) {
      auto& [change, reads] = histories[resource];
      before.insert(before.end(), change.begin(), change.end());
      if (changes) {
        before.insert(before.end(), reads.begin(), reads.end());
        change.clear();
        reads.clear();
      }
      (changes ? change : reads).push_back(&op - graph.ops.data());
    }
  }
  return all;
}

std::vector<Turn> reorder(Program& program, GraphId graph, const std::vector<std::optional<Turn>>& wanted) {
  // An op that is moved for another takes that one's position too, and so ends up right beside it.
  using Key = std::pair<Turn, std::int64_t>;
  constexpr Key anyTime{{std::numeric_limits<std::int64_t>::min(), 0}, 0};
  const std::vector<Ints> predecessors = predecessorsOf(program, program[graph]);
  const std::int64_t count = std::ssize(predecessors);

  std::vector<Key> keys(count, anyTime);
  for (const std::int64_t op : range(count)) {
    if (wanted[op]) keys[op] = {*wanted[op], op};
    for (const std::int64_t before : predecessors[op]) keys[op] = std::max(keys[op], keys[before]);
  }
  std::vector<std::optional<Key>> firstNeed(count);
  for (std::int64_t op = count; op-- > 0;) {
    if (!wanted[op]) keys[op] = firstNeed[op].value_or(keys[op] == anyTime ? Key{} : keys[op]);
    for (const std::int64_t before : predecessors[op]) {
      firstNeed[before] = std::min(firstNeed[before].value_or(keys[op]), keys[op]);
    }
  }

  sortOps(program[graph], keys);
  std::ranges::sort(keys);
  std::vector<Turn> turns;
  for (const Key& key : keys) turns.push_back(key.first);
  return turns;
}

}  // namespace tilestep::passes
