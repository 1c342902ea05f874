// Order is transitive, so it is enough that each access to an element follows the last write and precedes the next.
// One sweep checks the first, and the same sweep run backwards checks the second.

#include "ir/passes/aliasing/ambiguity.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "ir/base/interruption.h"
#include "ir/passes/aliasing/aliases.h"

namespace tilestep::passes {
namespace {

/// Numbers the elements of a graph's storage, as far as it is asked about them.
class Elements {
 public:
  Elements(const Program& program, const Graph& graph, const Aliases& aliases, const Evaluator& evaluator)
      : program_(program), graph_(graph), aliases_(aliases), evaluator_(evaluator) {}

  std::int64_t count() const { return count_; }

  std::span<const std::int64_t> of(ValueId id) {
    std::vector<ValueId> pending{aliases_.ownerOf(id)};  // A chain of views can be longer than the call stack allows.
    while (!pending.empty()) {
      const ValueId owner = pending.back();
      const Op* const view = aliases_.viewOf(owner);
      if (numbers_.contains(owner)) {
        pending.pop_back();
      } else if (view == nullptr) {
        numbers_[owner] = fresh(graph_[owner].type.shape);
      } else if (!pushUnknownBases(*view, pending)) {
        numbers_[owner] = through(*view);
      }
    }
    return numbers_.at(aliases_.ownerOf(id)).as<std::int64_t>();
  }

 private:
  bool pushUnknownBases(const Op& view, std::vector<ValueId>& pending) const {
    const std::size_t before = pending.size();
    for (const ValueId base : view.inputs) {
      if (!numbers_.contains(aliases_.ownerOf(base))) pending.push_back(aliases_.ownerOf(base));
    }
    return pending.size() > before;
  }

  Tensor fresh(const Shape& shape) {
    Tensor numbers = Tensor::uninitialized({DType::Int64, shape});
    const std::span<std::int64_t> all = numbers.as<std::int64_t>();
    std::iota(all.begin(), all.end(), count_);
    count_ += numbers.elements();
    return numbers;
  }

  Tensor through(const Op& view) const {
    Program scratch = program_.scratch();
    Builder builder(scratch, scratch.addGraph("view"));
    std::vector<Tensor> bases;
    Values parameters;
    for (const ValueId base : view.inputs) {
      parameters.push_back(builder.parameter(bases.emplace_back(numbers_.at(aliases_.ownerOf(base))).type()));
    }
    const Op movement = aliases_.movementOf(view);
    builder.setResults(builder.primitive(movement.kind, parameters, movement.attributes));
    return evaluator_(scratch, builder.graphId(), bases)[0];
  }

  const Program& program_;
  const Graph& graph_;
  const Aliases& aliases_;
  const Evaluator& evaluator_;
  std::map<ValueId, Tensor> numbers_;
  std::int64_t count_ = 0;
};

/// A set of writes, by their numbers.
class WriteSet {
 public:
  bool contains(std::int64_t write) const {
    return write / wordBits < std::ssize(words_) && (words_[write / wordBits] & bitOf(write)) != 0;
  }

  void insert(std::int64_t write) {
    words_.resize(std::max<std::size_t>(words_.size(), write / wordBits + 1));
    words_[write / wordBits] |= bitOf(write);
  }

  void merge(WriteSet other) {
    if (other.words_.size() > words_.size()) words_.swap(other.words_);
    for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }

 private:
  static constexpr std::int64_t wordBits = 64;
  static std::uint64_t bitOf(std::int64_t write) { return std::uint64_t{1} << (write % wordBits); }

  std::vector<std::uint64_t> words_;
};

/// Checks each access against the last writes of its elements.
class Sweep {
 public:
  Sweep(const std::vector<Action>& actions, const Aliases& aliases, Elements& elements)
      : actions_(actions), aliases_(aliases), elements_(elements) {}

  /// `earlier` has, for each action, some that are sure to come before it in `order`.
  std::optional<Ambiguity> run(const Ints& order, const std::vector<Ints>& earlier) {
    Ints readers(actions_.size());
    for (const Ints& some : earlier) {
      for (const std::int64_t action : some) ++readers.at(action);
    }
    std::vector<WriteSet> settledBy(actions_.size());  // Each is kept until its last reader takes it.
    for (const std::int64_t action : order) {
      interruptionPoint();
      WriteSet settled;
      for (const std::int64_t before : earlier[action]) {
        settled.merge(--readers[before] > 0 ? WriteSet(settledBy[before]) : std::move(settledBy[before]));
      }
      for (const std::int64_t access : range(std::ssize(actions_[action].accesses))) {
        if (const std::optional<Ambiguity> found = visit({action, access}, settled)) return found;
      }
      if (readers[action] > 0) settledBy[action] = std::move(settled);
    }
    return {};
  }

 private:
  /// The writes so far to one root.
  struct History {
    Ints open;       ///< Every other write is sure to come before one of these.
    Ints unentered;  ///< Those that `lastWrite_` does not have yet.
  };

  const Access& accessAt(Ambiguity::Site site) const { return actions_[site.action].accesses[site.access]; }

  std::optional<Ambiguity> visit(Ambiguity::Site site, WriteSet& settled) {
    const Access& access = accessAt(site);
    if (const std::optional<std::int64_t> write = unsettledWrite(access.value, settled)) {
      return access.writes ? Ambiguity{site, writes_[*write]} : Ambiguity{writes_[*write], site};
    }
    if (!access.writes) return {};
    const std::int64_t write = std::ssize(writes_);
    writes_.push_back(site);
    settled.insert(write);
    for (const ValueId root : aliases_.rootsOf(access.value)) {
      History& history = histories_[root];
      while (!history.open.empty() && settled.contains(history.open.back())) history.open.pop_back();
      history.open.push_back(write);
      history.unentered.push_back(write);
    }
    return {};
  }

  /// A last write to an element of `value` that is not among the `settled`. Elements count only where whole roots
  /// leave a doubt, which is rare.
  std::optional<std::int64_t> unsettledWrite(ValueId value, const WriteSet& settled) {
    const auto isSettled = [&](std::int64_t write) { return settled.contains(write); };
    const std::vector<ValueId>& roots = aliases_.rootsOf(value);
    if (std::ranges::all_of(roots,
                            [&](ValueId root) { return std::ranges::all_of(histories_[root].open, isSettled); })) {
      return {};
    }
    for (const ValueId root : roots) {
      for (const std::int64_t write : std::exchange(histories_[root].unentered, {})) {
        for (const std::int64_t element : elementsOf(accessAt(writes_[write]).value)) {
          lastWrite_[element] = std::max(lastWrite_[element], write);
        }
      }
    }
    for (const std::int64_t element : elementsOf(value)) {
      if (lastWrite_[element] != never && !isSettled(lastWrite_[element])) return lastWrite_[element];
    }
    return {};
  }

  std::span<const std::int64_t> elementsOf(ValueId value) {
    const std::span<const std::int64_t> numbers = elements_.of(value);
    lastWrite_.resize(elements_.count(), never);
    return numbers;
  }

  static constexpr std::int64_t never = -1;

  const std::vector<Action>& actions_;
  const Aliases& aliases_;
  Elements& elements_;
  std::vector<Ambiguity::Site> writes_;
  std::map<ValueId, History> histories_;
  Ints lastWrite_;  ///< For each element.
};

}  // namespace

std::optional<Ambiguity> findAmbiguity(const Program& program, GraphId graph, const std::vector<Action>& actions,
                                       const Evaluator& evaluator) {
  const Aliases aliases(program, program[graph]);
  Elements elements(program, program[graph], aliases, evaluator);
  Ints order = range(std::ssize(actions));
  std::vector<Ints> befores;
  std::vector<Ints> afters(actions.size());
  for (const std::int64_t action : order) {
    for (const std::int64_t before : befores.emplace_back(actions[action].befores)) afters.at(before).push_back(action);
  }
  if (const std::optional<Ambiguity> found = Sweep(actions, aliases, elements).run(order, befores)) return found;
  std::ranges::reverse(order);
  return Sweep(actions, aliases, elements).run(order, afters);
}

}  // namespace tilestep::passes
