#include "bindings/cpp/check/twin_engine.h"

#include <map>

#include "bindings/cpp/check/tolerances.h"
#include "interp/interpreter.h"

namespace tilestep {
namespace {

/// For each of `items`, the position of its namesake among `others`, or none. Repeated names pair off in order.
template <class Id, class Item>
std::vector<Id> namesakes(const std::vector<Item>& items, const std::vector<Item>& others) {
  std::multimap<std::string_view, Id> unmatched;
  for (std::int64_t i = 0; i < std::ssize(others); ++i) unmatched.emplace(others[i].name, Id{i});
  std::vector<Id> result;
  for (const Item& item : items) {
    const auto [first, last] = unmatched.equal_range(item.name);
    result.push_back(first == last ? Id{} : first->second);
    if (first != last) unmatched.erase(first);
  }
  return result;
}

DType coarsestFloatOf(const Program& program) {
  DType coarsest = DType::Float64;
  for (const GraphId graph : calleesFirst(program)) {
    for (const ValueInfo& value : program[graph].values) {
      if (!isNarrow(value.type.dtype)) coarsest = coarser(coarsest, value.type.dtype);
    }
  }
  return coarsest;
}

class TwinEngine final : public Engine {
 public:
  TwinEngine(std::unique_ptr<Engine> engine, const Program& program, Program reference)
      : engine_(std::move(engine)),
        replicas_(reference.replicas),
        rounding_(coarsestFloatOf(reference)),
        referenceStreams_(reference.streams),
        referenceVariables_(reference.variables),
        streams_(namesakes<StreamId>(program.streams, reference.streams)),
        variables_(namesakes<VariableId>(program.variables, reference.variables)),
        buffers_(namesakes<RemoteBufferId>(program.remoteBuffers, reference.remoteBuffers)),
        interpreter_(interp::makeInterpreter(std::move(reference))) {}

  void run(const std::string& entry, const RunHooks& hooks) override {
    try {
      replay(entry, record(entry, hooks), hooks);
      compareVariables();
    } catch (const OutOfMemory&) {
      throw;
    } catch (...) {
      copyVariables();
      throw;
    }
    copyVariables();
  }

  Tensor read(VariableId variable, std::int64_t replica) override { return engine_->read(variable, replica); }

  void write(VariableId variable, std::int64_t replica, const Tensor& value) override {
    engine_->write(variable, replica, value);
    if (const VariableId twin = variables_[variable.index]) interpreter_->write(twin, replica, value);
  }

  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override {
    return engine_->read(buffer, replica, entry);
  }

  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override {
    engine_->write(buffer, replica, entry, value);
    if (const RemoteBufferId twin = buffers_[buffer.index]) interpreter_->write(twin, replica, entry, value);
  }

 private:
  struct Channel {
    std::vector<Tensor> transfers;
    std::size_t replayed = 0;
  };
  /// By the reference's stream, and replica.
  using Traffic = std::map<std::pair<StreamId, std::int64_t>, Channel>;

  Traffic record(const std::string& entry, const RunHooks& hooks) {
    Traffic traffic;
    const auto keep = [&](StreamId stream, std::int64_t replica, const Tensor& value) {
      if (const StreamId twin = streams_[stream.index]) traffic[{twin, replica}].transfers.push_back(value);
      return value;
    };
    RunHooks recording = hooks;
    recording.load = [&](StreamId stream, std::int64_t replica) {
      return keep(stream, replica, hooks.load(stream, replica));
    };
    recording.store = [&](StreamId stream, std::int64_t replica, const Tensor& value) {
      hooks.store(stream, replica, keep(stream, replica, value));
    };
    if (hooks.progress) recording.progress = [&](double done) { hooks.progress(done / 2); };
    engine_->run(entry, recording);
    return traffic;
  }

  void replay(const std::string& entry, Traffic traffic, const RunHooks& hooks) {
    const auto describe = [&](StreamId stream, std::int64_t replica) {
      return fmt::format("transfer {} of stream '{}' on replica {}", traffic[{stream, replica}].replayed,
                         referenceStreams_[stream.index].name, replica);
    };
    const auto next = [&](StreamId stream, std::int64_t replica) {
      Channel& channel = traffic[{stream, replica}];
      if (channel.replayed == channel.transfers.size()) {
        throw Disagreement("only the interpreter made {}", describe(stream, replica));
      }
      return channel.transfers[channel.replayed++];
    };
    RunHooks replaying{.load = next, .print = [](const std::string&) {}};
    replaying.store = [&](StreamId stream, std::int64_t replica, const Tensor& expected) {
      const std::string what = describe(stream, replica);
      expectAgreement(what, next(stream, replica), expected);
    };
    if (hooks.progress) replaying.progress = [&](double done) { hooks.progress((1 + done) / 2); };
    interpreter_->run(entry, replaying);

    for (const auto& [key, channel] : traffic) {
      if (channel.replayed < channel.transfers.size()) {
        throw Disagreement("only the emulator made {}", describe(key.first, key.second));
      }
    }
  }

  void forEachVariable(const std::function<void(VariableId own, VariableId twin, std::int64_t replica)>& visit) const {
    for (std::int64_t i = 0; i < std::ssize(variables_); ++i) {
      for (std::int64_t replica = 0; variables_[i] && replica < replicas_; ++replica) {
        visit({i}, variables_[i], replica);
      }
    }
  }

  void compareVariables() {
    forEachVariable([&](VariableId own, VariableId twin, std::int64_t replica) {
      expectAgreement(fmt::format("variable '{}' on replica {}", referenceVariables_[twin.index].name, replica),
                      engine_->read(own, replica), interpreter_->read(twin, replica));
    });
  }

  /// Each run starts from the same state on both, so that rounding errors do not pile up over a whole training.
  void copyVariables() {
    forEachVariable([&](VariableId own, VariableId twin, std::int64_t replica) {
      interpreter_->write(twin, replica, engine_->read(own, replica));
    });
  }

  void expectAgreement(const std::string& what, const Tensor& actual, const Tensor& expected) const {
    if (actual == expected) return;
    const Difference difference = compare(actual, expected, toleranceOfProgram(rounding_, expected));
    if (difference.mismatches > 0) {
      throw Disagreement("the emulator and the interpreter disagree on {}: {}", what, toString(difference));
    }
  }

  std::unique_ptr<Engine> engine_;
  std::int64_t replicas_;
  DType rounding_;
  std::vector<Stream> referenceStreams_;
  std::vector<Variable> referenceVariables_;
  /// The reference's ids, by the program's.
  std::vector<StreamId> streams_;
  std::vector<VariableId> variables_;
  std::vector<RemoteBufferId> buffers_;
  std::unique_ptr<Engine> interpreter_;
};

}  // namespace

std::unique_ptr<Engine> makeTwinEngine(std::unique_ptr<Engine> engine, const Program& program, Program reference) {
  return std::make_unique<TwinEngine>(std::move(engine), program, std::move(reference));
}

}  // namespace tilestep
