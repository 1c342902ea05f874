#include "ir/passes/host_io.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/emit.h"
#include "ir/passes/editing.h"
#include "ir/passes/parallel/placement.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

HostExchange exchangeOfInput(const StepOptions& options, const std::string& name) {
  const auto found = options.inputs.find(name);
  return found == options.inputs.end() ? HostExchange{} : found->second;
}

std::int64_t microBatchesOf(const StepOptions& options) { return options.batches * options.innerBatches; }

/// Hashes the seed variable into this replica's seed for the micro-batch, and into its own next value.
Value drawSeed(Builder& builder, VariableId variable) {
  const Value state = builder.read(variable);
  const Value replica = convert(builder.primitive(OpKind::ReplicaIndex, {}).front(), DType::UInt32);
  const Value seed = deriveSeed(state, replica + 1);
  builder.write(variable, deriveSeed(state, fullLike(replica, 0)));
  return seed;
}

class InputLoader {
 public:
  InputLoader(Step& step, GraphId graph, const StepOptions& options)
      : step_(step), options_(options), rebuild_(step.program, graph) {}

  void emit() {
    for (const Op& op : rebuild_.old.ops) {
      provide(operandsOf(op), op.context);
      rebuild_.keep(op);
    }
    provide(rebuild_.old.results, firstPlaceOf(rebuild_.old, options_.pipelining != Pipelining::Off));
  }

 private:
  /// Loads those of `needed` that are missing, and then hands them over, so that each kind of step can merge.
  void provide(const std::vector<ValueId>& needed, const OpContext& user) {
    const OpContext place{.ipu = user.ipu, .stage = user.stage};
    Builder& builder = rebuild_.builder;
    std::vector<ValueId> onIoTiles;
    for (const ValueId id : needed) {
      if (rebuild_.values[id]) continue;
      const auto& [type, name, probe] = rebuild_.old[id];
      if (options_.takesSeed && id == rebuild_.old.parameters.back()) {
        builder.context = contextBeside(place, "RandomSeed");
        step_.seed = addZeroedVariable(step_.program, prefix::randomSeed, type);
        rebuild_.values[id] = drawSeed(builder, step_.seed);
        continue;
      }
      builder.context = contextBeside(place, "HostLoad", name);
      Port& port = step_.inputs[name] = {type};
      if (!options_.hostIo) {
        port.variable = addZeroedVariable(step_.program, name, type);
        rebuild_.values[id] = builder.read(port.variable).named(name);
        continue;
      }
      const HostExchange exchange = exchangeOfInput(options_, name);
      port.stream = step_.program.add(Stream{name, type, Direction::ToDevice, exchange.prefetchDepth});
      port.transfers = microBatchesOf(options_);
      builder.context.tileSet = exchange.tileSet;
      rebuild_.values[id] = builder.load(port.stream);
      if (exchange.tileSet == TileSet::Io) {
        onIoTiles.push_back(id);
      } else {
        rebuild_.values[id].named(name);
      }
    }
    for (const ValueId id : onIoTiles) {
      const std::string& name = rebuild_.old[id].name;
      builder.context = contextBeside(place, "IoTileCopy", name);
      rebuild_.values[id] = builder.primitive(OpKind::Copy, {rebuild_.values[id]}).front().named(name);
    }
  }

  Step& step_;
  const StepOptions& options_;
  Rebuild rebuild_;
};

/// A value on its way to the host.
struct Outgoing {
  Value value;
  OpContext context;
  StreamId stream;
  TileSet tileSet = TileSet::Compute;
};

/// Hands all of them over, and then stores all, so that each kind of step can merge.
void send(Builder& builder, std::vector<Outgoing> outgoing) {
  const auto enter = [&](const Outgoing& item, std::string type) {
    builder.context = contextBeside(item.context, std::move(type), builder.program()[item.stream].name);
    builder.context.tileSet = item.tileSet;
  };
  std::ranges::stable_sort(outgoing, {}, &Outgoing::tileSet);
  for (Outgoing& item : outgoing) {
    if (item.tileSet != TileSet::Io) continue;
    enter(item, "IoTileCopy");
    item.value = builder.primitive(OpKind::Copy, {item.value}).front();
  }
  for (const Outgoing& item : outgoing) {
    enter(item, "HostStore");
    builder.store(item.stream, item.value);
  }
}

/// For each variable of a graph, the context of the op that writes it, or else of the last on its IPU that uses its
/// content.
std::map<VariableId, OpContext> homesIn(const Graph& graph) {
  const Dataflow flow(graph);
  std::map<VariableId, OpContext> written, used;
  for (const Op& op : graph.ops) {
    if (op.kind == OpKind::VariableWrite) written.try_emplace(op.variable(), op.context);
    if (op.kind != OpKind::VariableRead) continue;
    OpContext& last = used.try_emplace(op.variable(), op.context).first->second;
    const auto note = [&](const Op& use) {
      if (stageOf(use) >= last.stage.value_or(0)) last = use.context;
    };
    note(op);
    for (const Op* user : flow.consumersOf(op.outputs[0])) {
      if (user->context.ipu == op.context.ipu) note(*user);
    }
  }
  written.merge(used);
  return written;
}

/// The variable that holds each value which is read from one, or else written to one.
std::map<ValueId, VariableId> holdersIn(const Graph& graph) {
  std::map<ValueId, VariableId> holders;
  for (const Op& op : graph.ops) {
    if (op.kind == OpKind::VariableRead) holders.try_emplace(op.outputs[0], op.variable());
    if (op.kind == OpKind::VariableWrite) holders.try_emplace(op.inputs[0], op.variable());
  }
  return holders;
}

class AnchorWriter {
 public:
  AnchorWriter(Step& step, const RunParts& parts, const StepOptions& options)
      : step_(step),
        options_(options),
        update_(step.program, parts.update),
        prologue_(step.program, parts.prologue),
        body_(step.program, parts.microBatch),
        epilogue_(step.program, parts.epilogue),
        inBody_(body_.graph()),
        inUpdate_(update_.graph()),
        holders_(holdersIn(update_.graph())),
        homes_(homesIn(body_.graph())) {
    homes_.merge(homesIn(update_.graph()));
    for (const std::int64_t index : range(std::ssize(step.program.variables))) {
      variables_.try_emplace(step.program.variables[index].name, VariableId{index});
    }
  }

  bool add(const Anchor& anchor) {
    if (anchor.type == AnchorType::Carried) return carry(anchor);
    const VariableId variable = variableFor(anchor.name);
    const ValueId id = inBody_.find(anchor.name);
    if (!variable && !id) return false;
    const OpContext context = variable ? homeOf(variable) : body_.producerOf(body_.value(id))->context;
    prologue_.context = body_.context = epilogue_.context = contextBeside(context, "Anchor", anchor.name);
    const TensorType type = variable ? step_.program[variable].type : body_.graph()[id].type;
    const auto current = [&] { return variable ? body_.read(variable) : body_.value(id); };

    Port& port = step_.anchors[anchor.name] = {type};
    if (options_.hostIo) {
      port.stream = step_.program.add(Stream{anchor.name, type, Direction::ToHost, anchor.exchange.prefetchDepth});
    }
    const auto outgoing = [&](Value value) { return Outgoing{value, context, port.stream, anchor.exchange.tileSet}; };

    if (options_.hostIo && anchor.type == AnchorType::All) {
      port.transfers = microBatchesOf(options_);
      perMicroBatch_.push_back(outgoing(current()));
    } else if (options_.hostIo && anchor.type == AnchorType::EveryN) {
      port.transfers = microBatchesOf(options_) / anchor.period;
      sendEvery(anchor, outgoing(current()));
    } else {
      const VariableId held = anchor.type == AnchorType::Sum ? sumOf(anchor.name, current())
                              : variable                     ? variable
                                                             : lastOf(body_, anchor.name, current());
      if (options_.hostIo) {
        port.transfers = 1;
        perRun_.push_back(outgoing(epilogue_.read(held)));
      } else {
        port.variable = held;
      }
    }
    return true;
  }

  void finish() {
    send(body_, perMicroBatch_);
    send(epilogue_, perRun_);
  }

 private:
  bool carry(const Anchor& anchor) {
    const Port port = step_.anchors[anchor.name] = step_.inputs.at(anchor.input);
    Value next = body_.value(inBody_.find(anchor.name));
    const OpContext maker = body_.producerOf(next)->context;
    const OpContext home = homes_.contains(port.variable) ? homes_.at(port.variable) : maker;
    const Op* const read =
        homes_.contains(port.variable) ? body_.producerOf(body_.value(inBody_.find(anchor.input))) : nullptr;
    if (const std::int64_t last = std::max(maker.stage, home.stage).value_or(0);
        read != nullptr && stageOf(*read) < last) {
      throw Error(
          "a pipeline cannot carry '{}' to '{}': the next batch needs it in stage {}, while this one is busy with "
          "it until stage {}; move the cuts, or leave out --pipeline",
          anchor.name, anchor.input, stageOf(*read), last);
    }
    body_.context = contextBeside(home, "Carry", anchor.input);
    for (const std::int64_t axis : range(next.rank())) {
      next = sliceAxis(next, axis, next.dim(axis) - port.type.shape[axis], port.type.shape[axis]);
    }
    body_.write(port.variable, convert(next, port.type.dtype));
    return true;
  }

  /// A value of the update exists once per batch, so it is anchored as a weight is: through a variable that holds it.
  VariableId variableFor(const std::string& name) {
    ValueId id = inUpdate_.find(name);
    if (!id) return variables_[name];
    const Op producer = *update_.producerOf(update_.value(id));
    const auto typeOf = [&](ValueId value) { return update_.graph()[value].type; };
    if (producer.kind == OpKind::Reshape && typeOf(producer.inputs[0]) == typeOf(id)) id = producer.inputs[0];
    VariableId& holder = holders_[id];
    if (!holder) {
      update_.context = producer.context;
      holder = lastOf(update_, name, update_.value(id));
      homes_[holder] = producer.context;
    }
    return holder;
  }

  OpContext homeOf(VariableId variable) const {
    const auto found = homes_.find(variable);
    return found != homes_.end() ? found->second : firstPlaceOf(body_.graph(), options_.pipelining != Pipelining::Off);
  }

  VariableId sumOf(const std::string& name, Value value) {
    if (value.dtype() == DType::Bool) throw Error("cannot sum the anchor '{}', which is bool: cast it first", name);
    const Value term = widen(value);
    const VariableId sum = addZeroedVariable(step_.program, prefix::anchorSum + name, term.type());
    prologue_.write(sum, prologue_.fill(term.type(), 0));
    body_.write(sum, body_.read(sum) + term);
    if (term.dtype() == value.dtype()) return sum;
    return lastOf(epilogue_, prefix::anchorSum + name, convert(epilogue_.read(sum), value.dtype()));
  }

  VariableId lastOf(Builder& builder, const std::string& name, Value value) {
    const VariableId last = addZeroedVariable(step_.program, prefix::anchor + name, value.type());
    builder.write(last, value);
    return last;
  }

  void sendEvery(const Anchor& anchor, Outgoing item) {
    const Value value = item.value;
    const Value count = nextCount(body_, "anchorCount___" + anchor.name, anchor.period);
    const GraphId sends = body_.subgraph("send", {value.type()}, [&](Builder& inner, const Values& parameters) {
      item.value = parameters[0];
      send(inner, {item});
      return Values{};
    });
    const GraphId skips = body_.subgraph("skip", {value.type()}, [](Builder&, const Values&) { return Values{}; });
    body_.branch(equal(count, static_cast<double>(anchor.period - 1)), sends, skips, {value});
  }

  Step& step_;
  const StepOptions& options_;
  Builder update_, prologue_, body_, epilogue_;
  NamedValues inBody_, inUpdate_;
  std::map<ValueId, VariableId> holders_;
  std::map<VariableId, OpContext> homes_;
  std::map<std::string, VariableId> variables_;
  std::vector<Outgoing> perMicroBatch_, perRun_;
};

}  // namespace

void addInputs(Step& step, GraphId microBatch, const StepOptions& options) {
  InputLoader(step, microBatch, options).emit();
}

std::vector<Anchor> addAnchors(Step& step, const RunParts& parts, const std::vector<Anchor>& anchors,
                               const StepOptions& options) {
  AnchorWriter writer(step, parts, options);
  std::vector<Anchor> missing;
  for (const Anchor& anchor : anchors) {
    if (!step.anchors.contains(anchor.name) && !writer.add(anchor)) missing.push_back(anchor);
  }
  writer.finish();
  return missing;
}

std::map<StreamId, ExchangeStrategy> strategiesOf(const Step& step, const StepOptions& options) {
  std::map<StreamId, ExchangeStrategy> strategies;
  const auto note = [&](const Port& port, const HostExchange& exchange) {
    if (exchange.tileSet == TileSet::Io) strategies.try_emplace(port.stream, exchange.strategy);
  };
  for (const auto& [name, port] : step.inputs) note(port, exchangeOfInput(options, name));
  for (const Anchor& anchor : options.anchors) note(step.anchors.at(anchor.name), anchor.exchange);
  return strategies;
}

}  // namespace tilestep::passes
