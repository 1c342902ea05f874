// Runs one small experiment on chosen tiles and links of the emulated machine, and prints its cycles.
// published.toml says what each experiment stands for.

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "emu/device/timing_rules.h"
#include "emu/emulator.h"
#include "emu/lower/emitter.h"
#include "emu/lower/lower.h"
#include "emu/lower/traffic.h"
#include "emu/machine/simulation.h"
#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "ir/base/error.h"
#include "ir/core/emit.h"

namespace tilestep {
namespace {

using emu::Access;
using emu::Layout;
using emu::Target;
using traces::StepKind;

/// The KEY=NUMBER arguments, beside those that set a key of the target. Each must be read, so that a misspelt one
/// cannot pass unnoticed.
class Parameters {
 public:
  Parameters(std::span<const std::string> arguments, Target& target) {
    for (const std::string& argument : arguments) {
      const std::size_t equals = argument.find('=');
      if (equals == std::string::npos) throw Error("'{}' is not KEY=NUMBER", argument);
      const std::string key = argument.substr(0, equals), value = argument.substr(equals + 1);
      if (key.find('.') != std::string::npos) {
        emu::setKey(target, key, value);
      } else {
        values_[key] = std::stoll(value);
      }
    }
  }

  std::int64_t take(const std::string& key, std::optional<std::int64_t> fallback = {}) {
    if (const auto given = values_.extract(key)) return given.mapped();
    if (!fallback) throw Error("the experiment needs {}=NUMBER", key);
    return *fallback;
  }

  void checkAllTaken() const {
    if (!values_.empty()) throw Error("the experiment takes no '{}'", values_.begin()->first);
  }

 private:
  std::map<std::string, std::int64_t> values_;
};

/// Runs steps that are placed by hand, without the planners.
Cycles timeSteps(const Target& target, const std::function<void(emu::Emitter&)>& emit) {
  emu::DeviceProgram device{.target = target};
  emu::TransferPlanner planner(device.target, true);
  emu::Emitter emitter(device, planner);
  const emu::StepId main = device.entries["main"] = emitter.sequence("main", [&](emu::StepId) { emit(emitter); });
  emu::timeSteps(device);
  emu::allocate(device);
  emu::describe(device);
  emu::Hardware hardware(device, true);
  return emu::simulate(device, hardware, {.timingOnly = true}, main, {}, {});
}

Cycles timeVertex(const Target& target, const std::shared_ptr<const emu::Vertex>& vertex, const Shape& loops) {
  return timeSteps(target, [&](emu::Emitter& emitter) {
    emitter.append({.action = emu::ComputeSet{vertex, Layout::rowMajor(loops, loops, 0)}, .places = {Place{}}},
                   "vertex");
  });
}

/// [rows, inner] x [inner, 16], with operands, partials and result of `bits` bits.
Cycles amp(const Target& target, Parameters& given) {
  const DType dtype = given.take("bits") == 16 ? DType::Float16 : DType::Float32;
  return timeVertex(target, emu::contractionVertex({dtype, dtype, dtype, {1}, {1}}),
                    {given.take("inner", 16), 1, 1, 1, 16, given.take("rows")});
}

Cycles add(const Target& target, Parameters& given) {
  const emu::FusedProgram::Input operand{DType::Float32, {false}};
  const emu::FusedProgram sum{.inputs = {operand, operand},
                              .instructions = {{{OpKind::Add, DType::Float32, DType::Float32}, {0, 1}}}};
  return timeVertex(target, emu::elementwiseVertex(sum), {given.take("elements")});
}

Cycles copy(const Target& target, Parameters& /*given*/) { return emu::copyCost(target, 1).total(target); }

/// Each of `senders` tiles from `from` sends `words` to each of `receivers` tiles from `to`: the same ones to all,
/// unless they are `distinct`. Without `sync`, the barrier is not counted.
Cycles exchange(const Target& target, Parameters& given) {
  const std::int64_t senders = given.take("senders", 1), receivers = given.take("receivers", 1);
  const std::int64_t words = given.take("words", 1), versions = given.take("distinct", 0) != 0 ? receivers : 1;
  const Shape shape{senders, versions, words};
  const Layout sent = Layout::rowMajor(shape, {1, versions, words}, given.take("from"));
  const Layout heard = Layout::rowMajor({receivers, senders, words}, {1, senders, words}, given.take("to"));
  const Access access = Access::byLoops({1, versions > 1 ? 0 : emu::AxisAccess::none, 2});
  const Cycles cycles = timeSteps(target, [&](emu::Emitter& emitter) {
    emitter.fetch({{emitter.storage.addBlocks("data", {}, sent, 4), access}}, heard);
  });
  return given.take("sync", 1) != 0
             ? cycles
             : cycles - emu::barrierCycles(target, std::max(sent.tiles().end(), heard.tiles().end()) - 1);
}

/// Every tile sends a word to the tile half a chip away.
Cycles permutation(const Target& target, Parameters& /*given*/) {
  const std::int64_t tiles = target.tile.count;
  const Layout oneEach = Layout::rowMajor({tiles}, {1}, 0);
  return timeSteps(target, [&](emu::Emitter& emitter) {
    const emu::View data = emitter.storage.addBlocks("data", {}, oneEach, 4);
    const emu::View turned =
        emu::concat({sliceAxis(data, 0, tiles / 2, tiles - tiles / 2), sliceAxis(data, 0, 0, tiles / 2)}, 0);
    emitter.fetch({{turned, Access::byLoops({0})}}, oneEach);
  });
}

class LastEvents final : public traces::Recorder {
 public:
  explicit LastEvents(const traces::StaticProgram& program) : program_(program) {}

  std::map<StepKind, Cycles> cyclesOf;

  void beginRun(const std::string& /*entry*/) override {}
  void record(const traces::Event& event) override {
    cyclesOf[program_.steps[event.step].kind] = Cycles{event.end - event.start};
  }
  void endRun(std::int64_t /*cycles*/) override {}

 private:
  const traces::StaticProgram& program_;
};

/// The cycles of the whole program, or of its last step of one kind.
Cycles timeProgram(const Target& target, std::int64_t replicas, std::optional<StepKind> kind,
                   const std::function<void(Builder&)>& build) {
  Program program{.replicas = replicas};
  Builder builder(program, program.addGraph("main"));
  program.entries["main"] = builder.graphId();
  build(builder);
  emu::Emulator emulator(program, target, {.timingOnly = true});
  LastEvents events(emulator.staticProgram());
  emulator.recorders.push_back(&events);
  emulator.run("main", {});
  return kind ? events.cyclesOf.at(*kind) : Cycles{emulator.cycles()};
}

Value resident(Builder& builder, const TensorType& type, std::int64_t ipu = 0) {
  builder.context.ipu = ipu;
  return builder.read(builder.program().add(Variable{"data", type, Tensor::scalar(type.dtype, 0)}));
}

/// Every tile of IPU 0 sends a word to the same tile of IPU `to`.
Cycles loadedLink(const Target& target, Parameters& given) {
  const std::int64_t tiles = target.tile.count, first = given.take("to") * tiles;
  Ints listeners = range(tiles);
  for (std::int64_t& tile : listeners) tile += first;
  const Ints senders = range(tiles), bytes(tiles, emu::wordBytes.count()), counts(tiles, 1);
  emu::Emulator emulator(emu::lower({"words", senders, bytes, counts, listeners}, target, false), {.timingOnly = true});
  emulator.run("main", {});
  return Cycles{emulator.cycles()};
}

/// IPU 0 sends `words` to each of `receivers` IPUs from `to`. With `back`, IPU `to` sends as many at the same time.
Cycles link(const Target& target, Parameters& given) {
  const TensorType type{DType::Int32, {given.take("words", 1)}};
  const std::int64_t to = given.take("to");
  return timeProgram(target, 1, StepKind::LinkExchange, [&](Builder& main) {
    const Value there = given.take("back", 0) != 0 ? resident(main, type, to) : Value{};
    const Value here = resident(main, type);
    for (const std::int64_t receiver : range(given.take("receivers", 1))) copyTo(here, {to + receiver});
    if (there) copyTo(there, {0});
  });
}

Cycles allReduce(const Target& target, Parameters& given) {
  const std::int64_t replicas = given.take("replicas");
  return timeProgram(target, replicas, {}, [&](Builder& main) {
    allReduce(OpKind::Add, resident(main, {DType::Float16, {given.take("elements")}}), {.size = replicas});
  });
}

/// Each of `copies` trips fetches [heads, 128, 128] keys from streaming memory, and multiplies a query by them.
Cycles remoteAttention(const Target& target, Parameters& given) {
  const std::int64_t heads = given.take("heads"), copies = given.take("copies");
  return timeProgram(target, 1, {}, [&](Builder& main) {
    const RemoteBufferId keys = main.program().add(RemoteBuffer{"keys", {DType::Float16, {heads, 128, 128}}, copies});
    const GraphId trip = main.subgraph("trip", {}, [&](Builder& inner, const Values&) {
      matmul(resident(inner, {DType::Float16, {heads, 1, 128}}), inner.load(keys, inner.scalar(DType::Int32, 0)));
      return Values{};
    });
    main.loop(trip, copies, {});
  });
}

/// What `rows` more rows of `bytes` add to a copy of as many from streaming memory.
Cycles remoteRows(const Target& target, Parameters& given) {
  const std::int64_t rows = given.take("rows"), bytes = given.take("bytes");
  const auto copyOf = [&](std::int64_t count) {
    return timeProgram(target, 1, {}, [&](Builder& main) {
      const RemoteBufferId table = main.program().add(RemoteBuffer{"table", {DType::UInt8, {bytes}}, count});
      const Value entry = resident(main, {DType::Int32, {}});
      for (const std::int64_t row : range(count)) {
        main.load(table, entry);
        if (row > 0) main.graph().ops.back().attributes.set("merged", std::int64_t{1});
      }
    });
  };
  return copyOf(2 * rows) - copyOf(rows);
}

/// One step of a stream copy, to the device or `out` of it, which `tiles` tiles share.
template <StepKind Kind>
Cycles hostCopy(const Target& whole, Parameters& given) {
  Target target = whole;
  target.tile.count = given.take("tiles", 1);
  const TensorType type{DType::UInt8, {given.take("bytes")}};
  const Direction direction = given.take("out", 0) != 0 ? Direction::ToHost : Direction::ToDevice;
  return timeProgram(target, 1, Kind, [&](Builder& main) {
    const StreamId stream = main.program().add(Stream{"data", type, direction, given.take("prefetch", 1)});
    if (direction == Direction::ToHost) {
      main.store(stream, resident(main, type));
    } else {
      main.load(stream);
    }
  });
}

void run(const std::vector<std::string>& arguments) {
  const std::map<std::string, Cycles (*)(const Target&, Parameters&)> experiments{
      {"amp", amp},
      {"add", add},
      {"copy", copy},
      {"exchange", exchange},
      {"permutation", permutation},
      {"link", link},
      {"loaded_link", loadedLink},
      {"all_reduce", allReduce},
      {"remote_attention", remoteAttention},
      {"remote_rows", remoteRows},
      {"host_begin", hostCopy<StepKind::StreamBegin>},
      {"host_mid", hostCopy<StepKind::StreamMid>},
      {"host_end", hostCopy<StepKind::StreamEnd>}};
  if (arguments.size() < 2) throw Error("usage: microbenchmark TARGET EXPERIMENT [KEY=NUMBER...]");
  if (!experiments.contains(arguments[1])) throw Error("there is no experiment '{}'", arguments[1]);
  Target target = emu::loadTarget(arguments[0]);
  Parameters given({arguments.begin() + 2, arguments.end()}, target);
  const Cycles cycles = experiments.at(arguments[1])(target, given);
  given.checkAllTaken();
  fmt::print("{}\n", cycles);
}

}  // namespace
}  // namespace tilestep

int main(int argc, char** argv) try { tilestep::run({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
