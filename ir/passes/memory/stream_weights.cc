#include "ir/passes/memory/stream_weights.h"

#include "ir/core/emit.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

using enum OpKind;

/// Below this, a load's fixed cost is far above what it moves, and the tensor takes next to no room.
constexpr std::int64_t fewestStreamedBytes = 4096;
/// A round takes in further weights until it has this share of them all. Smaller ones would pay a load's latency more
/// often, and larger ones would leave more of the first load and the last compute with nothing to overlap.
constexpr std::int64_t roundsAimedAt = 32;
/// Each row that is looked up is a load of its own.
constexpr std::int64_t mostRowsLoaded = 1024;

/// The fewest equal pieces of at most `most` bytes, in whole rows if that takes no more than twice as many.
std::int64_t piecesOf(const TensorType& type, std::int64_t most) {
  const std::int64_t fewest = std::min(ceilDiv(type.bytes(), most), type.elements());
  const std::int64_t rows = *std::ranges::find_if(type.shape, [](std::int64_t size) { return size > 1; });
  for (std::int64_t pieces = fewest; pieces <= 2 * fewest; ++pieces) {
    if (rows % pieces == 0) return pieces;
  }
  std::int64_t pieces = fewest;
  while (type.elements() % pieces != 0) ++pieces;
  return pieces;
}

class Streamer {
 public:
  Streamer(Program& program, GraphId graph, const std::set<VariableId>& readOnly, const StepOptions& options)
      : program_(program),
        rebuild_(program, graph),
        readOnly_(readOnly),
        mostBytes_(options.streamedBytes.value()),
        loadingTiles_(options.locations.hasIoTiles ? TileSet::Io : TileSet::Compute) {
    planRounds();
  }

  void emit() {
    for (const Op& op : old_.ops) {
      if (!op.outputs.empty() && weightBehind(op.outputs[0]) != nullptr) continue;
      while (arrived_ < rounds_.size() && rounds_[arrived_].front().user <= &op) receiveRound();
      builder_.context = op.context;
      if (loadsRows(op)) {
        lookUp(op);
        continue;
      }
      Values inputs;
      for (const ValueId input : op.inputs) inputs.push_back(valueFor(input, op));
      rebuild_.keep(op, inputs);
    }
  }

 private:
  /// A weight is loaded once for each place and phase that reads it.
  using Use = std::tuple<const Op*, std::int64_t, std::int64_t, Phase>;

  struct Load {
    const Op* weight = nullptr;
    const Op* user = nullptr;
    RemoteBufferId buffer;
    std::int64_t entry = 0;
    Value loaded;
  };

  static Use useOf(const Op* weight, const Op& user) {
    return {weight, user.context.place().ipu, stageOf(user), user.context.phase};
  }

  /// The source of a streamed weight, if the value is one or a view of one.
  const Op* weightBehind(ValueId id) const {
    const Op* op = rebuild_.flow.producerOf(id);
    while (op->kind == Reshape || op->kind == Transpose) op = rebuild_.flow.producerOf(op->inputs[0]);
    const bool isWeight = op->kind == Constant ? op->attributes.tensor("value").rank() > 0
                                               : op->kind == VariableRead && readOnly_.contains(op->variable());
    return isWeight && old_[op->outputs[0]].type.bytes() >= fewestStreamedBytes ? op : nullptr;
  }

  bool loadsRows(const Op& op) const {
    if (op.kind != Gather || !op.attributes.flag("strict") || weightBehind(op.inputs[0]) == nullptr) return false;
    const Op* view = rebuild_.flow.producerOf(op.inputs[0]);
    if (view->kind == Reshape) view = rebuild_.flow.producerOf(view->inputs[0]);
    const Shape &table = old_[op.inputs[0]].type.shape, &indices = old_[op.inputs[1]].type.shape;
    return isSource(*view) && table[0] == 1 && indices[1] > 0 && indices[1] <= std::min(mostRowsLoaded, table[1] / 4);
  }

  /// A weight that is both multiplied by and looked up in is kept twice, in entries that suit each.
  RemoteBufferId bufferOf(const Op& weight, std::int64_t entries) {
    RemoteBufferId& buffer = buffers_[{&weight, entries}];
    if (buffer) return buffer;
    const auto& [type, name, probe] = old_[weight.outputs[0]];
    Variable variable = weight.kind == Constant
                            ? Variable{name.empty() ? "constant" : name, type, weight.attributes.tensor("value")}
                            : program_[weight.variable()];
    const TensorType entry = entries == 1 ? type : TensorType{type.dtype, {type.elements() / entries}};
    variable.location.buffer = buffer = program_.add(RemoteBuffer{variable.name, entry, entries});
    program_.add(std::move(variable));
    return buffer;
  }

  void planRounds() {
    std::vector<Load> loads;
    std::int64_t total = 0;
    for (const Op& op : old_.ops) {
      if (op.kind == Reshape || op.kind == Transpose) continue;
      for (const ValueId input : std::span(op.inputs).subspan(loadsRows(op) ? 1 : 0)) {
        const Op* const weight = weightBehind(input);
        if (weight == nullptr || !pieces_.try_emplace(useOf(weight, op)).second) continue;
        const TensorType& type = old_[weight->outputs[0]].type;
        const std::int64_t pieces = loadingTiles_ == TileSet::Io ? piecesOf(type, mostBytes_) : 1;
        for (const std::int64_t entry : range(pieces)) loads.push_back({weight, &op, bufferOf(*weight, pieces), entry});
        total += type.bytes();
      }
    }
    std::int64_t bytes = 0;
    for (const Load& load : loads) {
      const std::int64_t more = program_[load.buffer].type.bytes();
      const Load* const last = rounds_.empty() ? nullptr : &rounds_.back().back();
      const bool joins = last != nullptr && runTogether(*last, load) && bytes + more <= mostBytes_ &&
                         (last->user == load.user || std::min(bytes, more) < fewestJoined(total, bytes + more));
      if (!joins) rounds_.emplace_back();
      bytes = joins ? bytes + more : more;
      rounds_.back().push_back(load);
    }
  }

  /// Small weights, such as biases, join a round of any size.
  static std::int64_t fewestJoined(std::int64_t total, std::int64_t joined) {
    return joined <= total / roundsAimedAt ? joined : joined / roundsAimedAt;
  }

  static bool runTogether(const Load& lhs, const Load& rhs) {
    return useOf(nullptr, *lhs.user) == useOf(nullptr, *rhs.user);
  }

  void enter(const Load& load, std::string type, TileSet tiles) {
    builder_.context = contextBeside(load.user->context, std::move(type), program_[load.buffer].name);
    builder_.context.tileSet = tiles;
  }

  void startRound(std::vector<Load>& round) {
    for (Load& load : round) {
      if (load.loaded) continue;
      enter(load, "RemoteLoad", loadingTiles_);
      load.loaded = builder_.load(load.buffer, builder_.scalar(DType::Int32, static_cast<double>(load.entry)));
    }
  }

  /// Barriers complete in program order, so a load hides only behind the compute that follows it.
  void receiveRound() {
    std::vector<Load>& round = rounds_[arrived_++];
    startRound(round);
    for (const Load& load : round) {
      enter(load, "IoTileCopy", TileSet::Compute);
      const Value piece = loadingTiles_ == TileSet::Io ? builder_.primitive(Copy, {load.loaded}).front() : load.loaded;
      pieces_.at(useOf(load.weight, *load.user)).push_back(piece.named(program_[load.buffer].name));
    }
    if (loadingTiles_ == TileSet::Io && arrived_ < rounds_.size() && runTogether(round[0], rounds_[arrived_][0])) {
      startRound(rounds_[arrived_]);
    }
  }

  Value valueFor(ValueId id, const Op& user) {
    const Op* const weight = weightBehind(id);
    if (weight == nullptr) return rebuild_.values[id];
    const Op& op = *rebuild_.flow.producerOf(id);
    if (&op == weight) return reshape(concat(pieces_.at(useOf(weight, user)), 0), old_[id].type.shape);
    return repeatHere(builder_, old_, op, {valueFor(op.inputs[0], user)}).front();
  }

  /// The compute tiles load the rows, since nothing could go on without them.
  void lookUp(const Op& gather) {
    const RemoteBufferId table = bufferOf(*weightBehind(gather.inputs[0]), old_[gather.inputs[0]].type.shape[1]);
    const Value indices = valueFor(gather.inputs[1], gather);
    Values rows;
    for (const std::int64_t index : range(indices.elements())) rows.push_back(sliceAxis(indices, 1, index, 1));
    for (Value& row : rows) row = builder_.load(table, row);
    const Value result = reshape(concat(rows, 0), old_[gather.outputs[0]].type.shape);
    builder_.graph()[result.id()] = old_[gather.outputs[0]];
    rebuild_.values[gather.outputs[0]] = result;
  }

  Program& program_;
  Rebuild rebuild_;
  const Graph& old_ = rebuild_.old;
  Builder& builder_ = rebuild_.builder;
  const std::set<VariableId>& readOnly_;
  std::int64_t mostBytes_;
  TileSet loadingTiles_;
  std::map<std::pair<const Op*, std::int64_t>, RemoteBufferId> buffers_;  ///< By weight and entries.
  std::vector<std::vector<Load>> rounds_;
  std::size_t arrived_ = 0;
  std::map<Use, Values> pieces_;
};

}  // namespace

void streamWeights(Program& program, GraphId graph, const std::set<VariableId>& readOnly, const StepOptions& options) {
  Streamer(program, graph, readOnly, options).emit();
}

}  // namespace tilestep::passes
