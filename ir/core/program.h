#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/base/op_kind.h"
#include "ir/core/annotations.h"

namespace tilestep {

struct Composite;
class OpTable;

/// A position in one of the program's tables, as a type of its own. The default names nothing.
template <class Tag>
struct Id {
  std::int64_t index = -1;

  explicit operator bool() const { return index >= 0; }
  auto operator<=>(const Id&) const = default;
};

using ValueId = Id<struct ValueTag>;
using GraphId = Id<struct GraphTag>;
using VariableId = Id<struct VariableTag>;
using StreamId = Id<struct StreamTag>;
using RemoteBufferId = Id<struct RemoteBufferTag>;
/// Marks one value of a program, and whatever stands for that value in the programs that passes make from it.
using ProbeId = Id<struct ProbeTag>;

enum class Phase : std::uint8_t { Forward, Recompute, Backward, Update };

std::string_view nameOf(TileSet tileSet);
std::string_view nameOf(Phase phase);

/// The tiles that run an op and hold its results. The IPU is counted within a replica.
struct Place {
  std::int64_t ipu = 0;
  TileSet tileSet = TileSet::Compute;

  auto operator<=>(const Place&) const = default;
};

/// What the user wrote that led to an op. Every op derived from theirs inherits it.
struct Origin {
  std::string type;   ///< The operator they named, such as "Softmax".
  std::string name;   ///< The name they gave it, without the scope.
  std::string scope;  ///< Name scopes, joined by '/'.
  std::string file;
  std::int64_t line = 0;

  auto operator<=>(const Origin&) const = default;
};

/// Everything about an op that does not change what it computes.
struct OpContext {
  std::optional<std::int64_t> ipu;  ///< Unset until placed; runs on IPU 0 if it stays so.
  TileSet tileSet = TileSet::Compute;
  std::optional<std::int64_t> stage;
  Phase phase = Phase::Forward;
  Origin origin;
  Annotations annotations;

  Place place() const { return {ipu.value_or(0), tileSet}; }
  bool operator==(const OpContext&) const = default;
};

struct Op {
  OpKind kind = OpKind::Composite;
  std::string composite;        ///< For OpKind::Composite: its name in the OpTable...
  std::int64_t version = 0;     ///< ...and the opset in which it is meant.
  std::vector<ValueId> inputs;  ///< A composite may leave one unset: it is omitted, or held as a constant.
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::vector<GraphId> graphs;
  OpContext context;

  VariableId variable() const { return {attributes.integer("variable")}; }
  StreamId stream() const { return {attributes.integer("stream")}; }
  RemoteBufferId remoteBuffer() const { return {attributes.integer("buffer")}; }
  OpKind combiner() const { return parseOpKind(attributes.text("combiner")); }
  bool operator==(const Op&) const = default;
};

struct ValueInfo {
  TensorType type;
  std::string name;  ///< Empty for a value that users never saw.
  ProbeId probe;     ///< Under which RunHooks::observe sees it. No pass acts on this, and no file keeps it.

  bool operator==(const ValueInfo& other) const { return type == other.type && name == other.name; }
};

/// Ops over SSA values. The order of the ops is the schedule.
struct Graph {
  std::string name;
  std::vector<ValueInfo> values;
  std::vector<ValueId> parameters;
  std::vector<Op> ops;
  std::vector<ValueId> results;

  ValueInfo& operator[](ValueId id) { return values.at(id.index); }
  const ValueInfo& operator[](ValueId id) const { return values.at(id.index); }
  std::vector<TensorType> typesOf(const std::vector<ValueId>& ids) const;
  bool operator==(const Graph&) const = default;
};

/// The replicas that take part in a collective, or share a variable.
struct ReplicaGroups {
  std::int64_t size = 1;
  std::int64_t stride = 1;

  static ReplicaGroups of(const Op& collective);
  std::int64_t rankOf(std::int64_t replica) const { return replica / stride % size; }
  /// Member `rank` of the group that `replica` is in.
  std::int64_t member(std::int64_t replica, std::int64_t rank) const {
    return replica + (rank - rankOf(replica)) * stride;
  }
  bool operator==(const ReplicaGroups&) const = default;
};

/// How replicas share a tensor. It is flattened into `rows` rows, and each is padded with zeros and cut evenly.
struct Shards {
  Shape whole;
  std::vector<Ints> groups;  ///< Of one size, with every replica once. Member i of a group holds part i.
  std::int64_t rows = 1;

  const Ints& groupOf(std::int64_t replica) const;
  bool operator==(const Shards&) const = default;
};

/// Where a variable is kept. By default it is whole on each replica, on the tiles of the ops that read and write it.
struct Location {
  /// If set, it is off the chip in this entry of a buffer, and in as many after it as it fills. Ops then reach it only
  /// by remote loads and stores.
  RemoteBufferId buffer;
  std::int64_t entry = 0;
  std::optional<Shards> shards;

  bool operator==(const Location&) const = default;
};

/// State that lasts from run to run. Each replica has its own.
struct Variable {
  std::string name;
  TensorType type;  ///< Of what one replica holds, which may be a shard.
  Tensor initial;   ///< The whole tensor, or a rank-0 fill.
  Location location;

  /// As the host sees it.
  TensorType wholeType() const { return location.shards ? TensorType{type.dtype, location.shards->whole} : type; }
  bool operator==(const Variable&) const = default;
};

enum class Direction : std::uint8_t { ToDevice, ToHost };

struct Stream {
  std::string name;
  TensorType type;  ///< Of one transfer on one replica.
  Direction direction = Direction::ToDevice;
  std::int64_t prefetchDepth = 1;  ///< Host buffers kept ready; with 0 every transfer waits for the host.

  bool operator==(const Stream&) const = default;
};

/// Off-chip memory of equal entries, zero at first. Each replica has its own.
struct RemoteBuffer {
  std::string name;
  TensorType type;  ///< Of one entry.
  std::int64_t entries = 1;

  bool operator==(const RemoteBuffer&) const = default;
};

struct Program {
  std::deque<Graph> graphs;  ///< A deque, so that adding a graph moves no other.
  std::vector<Variable> variables;
  std::vector<Stream> streams;
  std::vector<RemoteBuffer> remoteBuffers;
  /// Graphs without parameters or results that the host can run: "main", and perhaps "load", "save" and others.
  std::map<std::string, GraphId> entries;
  std::int64_t replicas = 1;
  std::shared_ptr<const OpTable> operators;  ///< What its composites mean. A program of primitives needs none.

  /// An empty program with the same replicas and operators, to try something out in.
  Program scratch() const { return {.replicas = replicas, .operators = operators}; }
  /// Of a composite op. Throws if there is none.
  const Composite& definitionOf(const Op& op) const;

  GraphId addGraph(std::string name);
  VariableId add(Variable variable);
  StreamId add(Stream stream);
  RemoteBufferId add(RemoteBuffer buffer);

  Graph& operator[](GraphId id) { return graphs.at(id.index); }
  const Graph& operator[](GraphId id) const { return graphs.at(id.index); }
  const Variable& operator[](VariableId id) const { return variables.at(id.index); }
  const Stream& operator[](StreamId id) const { return streams.at(id.index); }
  const RemoteBuffer& operator[](RemoteBufferId id) const { return remoteBuffers.at(id.index); }

  GraphId entry(const std::string& name) const;
  bool operator==(const Program&) const = default;
};

/// The graphs reachable from `roots`, these included, each after all that it calls. Throws on recursion.
std::vector<GraphId> calleesFirst(const Program& program, const std::vector<GraphId>& roots);
/// The same from the program's entry points.
std::vector<GraphId> calleesFirst(const Program& program);
/// The same, or every graph if the program has no entry points yet. Passes may leave other graphs behind.
std::vector<GraphId> graphsInUse(const Program& program);

/// One more than the highest IPU that an op of the entry points names.
std::int64_t ipusPerReplica(const Program& program);

/// The flag that Builder sets on a composite whose expansion has a side effect, so that it is never dead.
constexpr const char* effectsFlag = "expansion.has_effects";

/// The flag of an elementwise op whose result is made where the op stands. Otherwise it may be left to its reader, so
/// that its operands live until then: a running sum would keep all its terms.
constexpr const char* storedFlag = "stored";

/// Whether the op must run even if nothing uses its results: it, or an op in its graphs, writes, transfers or prints.
bool hasSideEffects(const Program& program, const Op& op);

/// For messages: "Softmax 'encoder/attention' (model.py:12)".
std::string describe(const Origin& origin);
std::string describe(const Op& op);

}  // namespace tilestep
