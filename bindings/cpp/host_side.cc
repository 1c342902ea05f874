#include "bindings/cpp/host_side.h"

#include <algorithm>
#include <deque>

namespace tilestep {
namespace {

/// What passes between the host and the members of teams, through streams or through probes. A member may be ahead of
/// the others, so items wait here.
template <class Id>
class TeamTraffic {
 public:
  TeamTraffic(std::int64_t size, const std::map<Id, passes::Teams::Parted>& parted) : size_(size), parted_(parted) {}

  /// The member's share of the next item that `fetch` gives for its team.
  Tensor take(Id id, std::int64_t replica, const TensorType& type,
              const std::function<Tensor(Id, std::int64_t)>& fetch) {
    const std::span queues = queuesOf(id, replica);
    if (queues[replica % size_].empty()) {
      const Tensor whole = fetch(id, replica / size_);
      const auto parts = parted_.find(id);
      for (const std::int64_t member : range(size_)) {
        queues[member].push_back(parts == parted_.end() ? whole : partOf(whole, type, parts->second.rows, member));
      }
    }
    return pop(queues[replica % size_]);
  }

  /// Calls `deliver` once for each of a team's items.
  void give(Id id, std::int64_t replica, const Tensor& value,
            const std::function<void(Id, std::int64_t, const Tensor&)>& deliver) {
    const auto parts = parted_.find(id);
    if (parts == parted_.end()) {
      if (replica % size_ == 0) deliver(id, replica / size_, value);
      return;
    }
    const std::span queues = queuesOf(id, replica);
    queues[replica % size_].push_back(value);
    if (std::ranges::any_of(queues, &Queue::empty)) return;
    std::vector<Tensor> all;
    std::ranges::transform(queues, std::back_inserter(all), pop);
    deliver(id, replica / size_, wholeOf(all, parts->second.whole, parts->second.rows));
  }

 private:
  using Queue = std::deque<Tensor>;

  static Tensor pop(Queue& queue) {
    Tensor first = std::move(queue.front());
    queue.pop_front();
    return first;
  }

  std::span<Queue> queuesOf(Id id, std::int64_t replica) {
    return queues_.try_emplace({id, replica / size_}, size_).first->second;
  }

  std::int64_t size_;
  const std::map<Id, passes::Teams::Parted>& parted_;
  std::map<std::pair<Id, std::int64_t>, std::vector<Queue>> queues_;
};

}  // namespace

void HostSide::run(const std::string& entry, const RunHooks& hooks) {
  if (teams_.size == 1) return engine_.run(entry, hooks);
  TeamTraffic streams(teams_.size, teams_.streams);
  TeamTraffic probes(teams_.size, teams_.probes);
  RunHooks members = hooks;
  members.load = [&](StreamId id, std::int64_t replica) {
    return streams.take(id, replica, program_[id].type, hooks.load);
  };
  members.store = [&](StreamId id, std::int64_t replica, const Tensor& value) {
    streams.give(id, replica, value, hooks.store);
  };
  if (hooks.observe) {
    members.observe = [&](ProbeId id, std::int64_t replica, const Tensor& value) {
      probes.give(id, replica, value, hooks.observe);
    };
  }
  engine_.run(entry, members);
}

Tensor HostSide::heldBy(VariableId id, std::int64_t holder) {
  const Variable& variable = program_[id];
  const Location& location = variable.location;
  if (!location.buffer) return engine_.read(id, holder);
  std::vector<Tensor> entries;
  for (const std::int64_t entry : range(entriesFilled(variable.type, program_[location.buffer]))) {
    entries.push_back(engine_.read(location.buffer, holder, location.entry + entry));
  }
  return wholeOf(entries, variable.type, 1);
}

void HostSide::give(VariableId id, std::int64_t holder, const Tensor& value) {
  const Location& location = program_[id].location;
  if (!location.buffer) return engine_.write(id, holder, value);
  const RemoteBuffer& buffer = program_[location.buffer];
  for (const std::int64_t entry : range(entriesFilled(value.type(), buffer))) {
    engine_.write(location.buffer, holder, location.entry + entry, value.itemAt(buffer.type, entry));
  }
}

Tensor HostSide::read(VariableId id, std::int64_t replica) {
  const std::optional<Shards>& shards = program_[id].location.shards;
  if (!shards) return heldBy(id, replica * teams_.size);
  std::vector<Tensor> parts;
  for (const std::int64_t holder : shards->groupOf(replica * teams_.size)) parts.push_back(heldBy(id, holder));
  return wholeOf(parts, program_[id].wholeType(), shards->rows);
}

void HostSide::write(VariableId id, std::int64_t replica, const Tensor& whole) {
  const Variable& variable = program_[id];
  checkHostValue(variable.name, variable.wholeType(), whole);
  if (const std::optional<Shards>& shards = variable.location.shards) {
    for (const std::int64_t holder : shards->groupOf(replica * teams_.size)) {
      give(id, holder, partHeld(variable, whole, holder));
    }
  } else {
    for (const std::int64_t member : range(teams_.size)) give(id, replica * teams_.size + member, whole);
  }
}

Tensor HostSide::read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) {
  return engine_.read(buffer, replica * teams_.size, entry);
}

void HostSide::write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) {
  for (const std::int64_t member : range(teams_.size)) {
    engine_.write(buffer, replica * teams_.size + member, entry, value);
  }
}

}  // namespace tilestep
