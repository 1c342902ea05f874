#include "ir/passes/aliasing/residence.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "ir/core/builder.h"
#include "ir/passes/aliasing/aliases.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// The variable that some storage is.
struct Home {
  VariableId variable;
  Place place;

  auto operator<=>(const Home&) const = default;
};

/// By the value that names the storage.
using Homes = std::map<ValueId, Home>;

bool declaresHome(const Op& op) {
  return (op.kind == OpKind::VariableRead || op.kind == OpKind::VariableWrite) && op.attributes.flag(byReference);
}

bool takesReferences(const Op& op) { return op.kind == OpKind::Call || op.kind == OpKind::Loop; }

/// What each graph of a program writes, and who calls it.
class Changes {
 public:
  explicit Changes(const Program& program) : program_(program) {
    for (const GraphId id : calleesFirst(program)) {
      const Aliases& aliases = aliases_.try_emplace(id, program, program[id]).first->second;
      std::set<ValueId>& roots = changedRoots_[id];
      for (const Op& op : program[id].ops) {
        for (const ValueId operand : changedBy(op)) {
          roots.insert(aliases.rootsOf(operand).begin(), aliases.rootsOf(operand).end());
        }
        if (op.kind != OpKind::Call) continue;
        for (const std::int64_t position : changedPositions(op)) changedByCalls_[op.graphs[0]].insert(position);
      }
    }
  }

  const Aliases& aliasesOf(GraphId id) const { return aliases_.at(id); }
  std::int64_t carriedBy(const Op& op) const { return op.kind == OpKind::Loop ? std::ssize(op.outputs) : 0; }

  /// Of the operands that a call or a loop changes. Carrying a result to a parameter is a write to it.
  std::set<std::int64_t> changedPositions(const Op& op) const {
    std::set<std::int64_t> positions;
    for (const std::int64_t position : op.attributes.ints(byReference, {})) {
      const ValueId parameter = program_[op.graphs[0]].parameters.at(position);
      if (position < carriedBy(op) || changedRoots_.at(op.graphs[0]).contains(parameter)) positions.insert(position);
    }
    return positions;
  }

  /// Whether any call of the graph has its operand at `position` changed.
  bool someCallChanges(GraphId id, std::int64_t position) const {
    return changedByCalls_.contains(id) && changedByCalls_.at(id).contains(position);
  }

  std::vector<ValueId> changedBy(const Op& op) const {
    std::vector<ValueId> changed = writtenBy(program_, op);
    if (!takesReferences(op)) return changed;
    for (const std::int64_t position : changedPositions(op)) changed.push_back(op.inputs[position]);
    return changed;
  }

 private:
  const Program& program_;
  std::map<GraphId, Aliases> aliases_;
  std::map<GraphId, std::set<ValueId>> changedRoots_;
  std::map<GraphId, std::set<std::int64_t>> changedByCalls_;
};

/// Ops that no access to a variable comes between: merged transfers, or an op and the writes of its results.
using Unit = std::span<const Op>;

std::vector<Unit> unitsOf(const Program& program, const Graph& graph) {
  std::vector<Unit> units;
  for (const Op& op : graph.ops) {
    const bool continues = (isTransfer(op.kind) && op.attributes.flag("merged")) || !writtenBy(program, op).empty();
    if ((continues || declaresHome(op)) && !units.empty()) {
      units.back() = {units.back().data(), units.back().size() + 1};
    } else {
      units.emplace_back(&op, 1);
    }
  }
  return units;
}

/// By an operand's position, the home that it lends to the callee.
using Loans = std::map<std::int64_t, ValueId>;

/// Which homes the calls of one graph lend, and when each home must be written to its variable.
class Plan {
 public:
  Plan(const Changes& changes, GraphId graph, const std::vector<Unit>& units, const Homes& homes)
      : writtenAfter(units.size()), changes_(changes), aliases_(changes.aliasesOf(graph)), homes_(homes) {
    for (const auto& [id, home] : homes) {
      for (const ValueId root : aliases_.rootsOf(id)) homeOfRoot_[root] = id;
    }
    for (std::size_t unit = 0; unit < units.size(); ++unit) {
      for (const Op& op : units[unit]) {
        if (!declaresHome(op)) follow(op, unit);
      }
    }
    std::map<std::int64_t, ValueId> rest;
    for (const auto& [home, change] : unsaved_) rest[change.order] = home;
    for (const auto& [order, home] : rest) save(home);
  }

  std::map<const Op*, Loans> loans;
  std::vector<std::vector<ValueId>> writtenAfter;  ///< For each unit.

 private:
  struct Change {
    std::int64_t order;  ///< Among the first changes of the homes.
    std::size_t lastUnit;
  };

  void follow(const Op& op, std::size_t unit) {
    std::vector<ValueId> changed;
    std::map<ValueId, std::int64_t> times;
    for (const ValueId output : op.outputs) {
      if (homes_.contains(output)) changed.push_back(output);
    }
    for (const ValueId operand : changes_.changedBy(op)) {
      for (const ValueId root : aliases_.rootsOf(operand)) {
        const auto home = homeOfRoot_.find(root);
        if (home != homeOfRoot_.end() && ++times[home->second] == 1) changed.push_back(home->second);
      }
    }
    std::set<ValueId> lent;
    if (takesReferences(op)) {
      for (const auto& [position, home] : loans[&op] = loansOf(op, times)) lent.insert(home);
    }
    for (const ValueId home : changed) {
      if (!lent.contains(home)) {
        unsaved_.try_emplace(home, Change{changeCount_++, unit}).first->second.lastUnit = unit;
      } else if (unsaved_.contains(home)) {
        save(home);
      }
    }
  }

  /// A home that the op changes through two operands is copied in and out, as is a view of one.
  Loans loansOf(const Op& op, const std::map<ValueId, std::int64_t>& times) const {
    Loans found;
    for (const std::int64_t position : changes_.changedPositions(op)) {
      const ValueId owner = aliases_.ownerOf(op.inputs[position]);
      if (position >= changes_.carriedBy(op) && homes_.contains(owner) && times.at(owner) == 1) found[position] = owner;
    }
    return found;
  }

  void save(ValueId home) { writtenAfter[unsaved_.extract(home).mapped().lastUnit].push_back(home); }

  const Changes& changes_;
  const Aliases& aliases_;
  const Homes& homes_;
  std::map<ValueId, ValueId> homeOfRoot_;
  std::map<ValueId, Change> unsaved_;
  std::int64_t changeCount_ = 0;
};

/// A graph without references, as its callers see it. The numbers are positions among the old graph's parameters.
struct Function {
  GraphId graph;
  Ints parameters;  ///< One that is listed again is a placeholder, which the graph does not read.
  Ints returned;    ///< The parameters whose last contents follow the old results.
};

struct Resolution {
  Program& program;
  const Changes changes{program};
  std::map<std::pair<GraphId, Homes>, Function> called;
};

/// Makes one graph again, without references.
class Resolver {
 public:
  /// Adds the graph for `function`, and gives it back with that.
  static Function resolve(Resolution& whole, GraphId old, Homes borrowed, Function function) {
    function.graph = whole.program.addGraph(whole.program[old].name);
    Resolver(whole, old, function.graph, std::move(borrowed)).run(function);
    return function;
  }

 private:
  Resolver(Resolution& whole, GraphId old, GraphId fresh, Homes borrowed)
      : whole_(whole),
        oldId_(old),
        old_(whole.program[old]),
        builder_(whole.program, fresh),
        homes_(std::move(borrowed)),
        values_(old_.values.size()) {
    for (const Op& op : old_.ops) {
      if (!declaresHome(op)) continue;
      homes_[op.kind == OpKind::VariableRead ? op.outputs[0] : op.inputs[0]] = {op.variable(), op.context.place()};
    }
  }

  void run(const Function& function) {
    for (const std::int64_t position : function.parameters) {
      const ValueId id = old_.parameters[position];
      Value& value = values_[id.index];
      const Value parameter = builder_.parameter(old_[id].type, value ? "" : old_[id].name);
      if (!value) value = parameter;
    }
    const std::vector<Unit> units = unitsOf(whole_.program, old_);
    const Plan plan(whole_.changes, oldId_, units, homes_);
    for (std::size_t index = 0; index < units.size(); ++index) {
      emit(units[index], plan);
      for (const ValueId home : plan.writtenAfter[index]) {
        moveTo(home);
        builder_.write(homes_.at(home).variable, values_[home.index]);
      }
    }
    std::vector<ValueId> results = old_.results;
    for (const std::int64_t position : function.returned) results.push_back(old_.parameters[position]);
    builder_.setResults(valuesOf(results));
  }

  void emit(Unit unit, const Plan& plan) {
    // A read between two merged transfers would part them.
    for (const Op& op : unit) {
      builder_.context = op.context;
      if (isTransfer(op.kind)) readHomesAmong(op.inputs);
    }
    for (const Op& op : unit) {
      if (declaresHome(op)) continue;
      builder_.context = op.context;
      const Values results = takesReferences(op) ? emitCall(op, plan.loans.at(&op)) : emitPlain(op);
      for (std::size_t i = 0; i < op.outputs.size(); ++i) {
        values_[op.outputs[i].index] = results[i].named(old_[op.outputs[i]].name);
      }
    }
  }

  Values emitPlain(Op op) {
    for (GraphId& graph : op.graphs) {
      graph = resolve(whole_, graph, {}, {.parameters = range(std::ssize(whole_.program[graph].parameters))}).graph;
    }
    return builder_.clone(old_, op, valuesOf(op.inputs));
  }

  Values emitCall(const Op& op, const Loans& loans) {
    Homes borrowed;
    for (const auto& [position, home] : loans) {
      borrowed[whole_.program[op.graphs[0]].parameters[position]] = homes_.at(home);
    }
    const std::set<std::int64_t> changed = whole_.changes.changedPositions(op);
    const Function function = op.kind == OpKind::Loop
                                  ? resolve(whole_, op.graphs[0], std::move(borrowed), loopBody(op, changed, loans))
                                  : callee(op.graphs[0], std::move(borrowed));
    std::vector<ValueId> operands;
    for (const std::int64_t position : function.parameters) operands.push_back(op.inputs[position]);
    Attributes attributes = op.attributes;
    attributes.erase(byReference);
    Values results = builder_.primitive(op.kind, valuesOf(operands), std::move(attributes), {function.graph});

    for (std::size_t i = 0; i < function.returned.size(); ++i) {
      const std::int64_t position = function.returned[i];
      if (changed.contains(position)) assign(op.inputs[position], results[op.outputs.size() + i]);
    }
    for (const auto& [position, home] : loans) {
      if (values_[home.index]) assign(home, read(home));
    }
    return results;
  }

  /// All calls of a graph that lend it the same variables share one, which returns whatever any of them needs.
  Function callee(GraphId id, Homes borrowed) {
    const std::pair key(id, borrowed);
    if (const auto found = whole_.called.find(key); found != whole_.called.end()) return found->second;
    Function function;
    for (const std::int64_t position : range(std::ssize(whole_.program[id].parameters))) {
      if (borrowed.contains(whole_.program[id].parameters[position])) continue;
      function.parameters.push_back(position);
      if (whole_.changes.someCallChanges(id, position)) function.returned.push_back(position);
    }
    return whole_.called[key] = resolve(whole_, id, std::move(borrowed), std::move(function));
  }

  /// What a loop changes and does not borrow is carried too. For a carried operand, that is a second copy of it.
  Function loopBody(const Op& loop, const std::set<std::int64_t>& changed, const Loans& loans) const {
    const std::int64_t carried = whole_.changes.carriedBy(loop);
    Function body{.parameters = range(carried)};
    Ints fixed;
    for (std::int64_t position = carried; position < std::ssize(loop.inputs); ++position) {
      if (!loans.contains(position)) (changed.contains(position) ? body.returned : fixed).push_back(position);
    }
    body.returned.insert(body.returned.end(), changed.begin(), changed.lower_bound(carried));
    body.parameters.insert(body.parameters.end(), body.returned.begin(), body.returned.end());
    body.parameters.insert(body.parameters.end(), fixed.begin(), fixed.end());
    return body;
  }

  void readHomesAmong(const std::vector<ValueId>& ids) {
    const OpContext user = builder_.context;
    for (const ValueId id : ids) {
      if (id && !values_[id.index] && homes_.contains(id)) values_[id.index] = read(id);
    }
    builder_.context = user;
  }

  Values valuesOf(const std::vector<ValueId>& ids) {
    readHomesAmong(ids);
    Values values;
    for (const ValueId id : ids) values.push_back(id ? values_[id.index] : Value());
    return values;
  }

  Value read(ValueId home) {
    moveTo(home);
    return builder_.read(homes_.at(home).variable).named(old_[home].name);
  }

  void moveTo(ValueId home) {
    builder_.context.ipu = homes_.at(home).place.ipu;
    builder_.context.tileSet = homes_.at(home).place.tileSet;
  }

  void assign(ValueId target, Value content) {
    builder_.composite("popxl::Assign", 1, {values_[target.index], content});
  }

  Resolution& whole_;
  GraphId oldId_;
  const Graph& old_;
  Builder builder_;
  Homes homes_;
  Values values_;  ///< For each old value. That of a home is unset until it is used.
};

}  // namespace

void resolveReferences(Program& program) {
  const auto hasReferences = [](const Graph& graph) {
    return std::ranges::any_of(graph.ops, [](const Op& op) { return op.attributes.has(byReference); });
  };
  if (std::ranges::none_of(program.graphs, hasReferences)) return;
  Resolution whole{program};
  for (auto& [name, entry] : program.entries) entry = Resolver::resolve(whole, entry, {}, {}).graph;
  removeUnusedGraphs(program);
}

}  // namespace tilestep::passes
