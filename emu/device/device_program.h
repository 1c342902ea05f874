#pragma once

// What lowering makes and the machine runs. It describes one replica; all replicas run the same.

#include <bitset>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "emu/device/layout.h"
#include "emu/device/transfer.h"
#include "emu/device/vertex.h"
#include "emu/target/topology.h"
#include "traces/profile.h"

namespace tilestep::emu {

using StepId = Id<struct StepTag>;

constexpr std::int64_t maxIpusPerReplica = 64;
constexpr std::int64_t maxIpus = 1024;

/// The number of a tile group within its replica.
constexpr std::int64_t groupIndex(Place place) { return 2 * place.ipu + (place.tileSet == TileSet::Io ? 1 : 0); }
constexpr Place placeOfGroup(std::int64_t index) {
  return {index / 2, index % 2 == 0 ? TileSet::Compute : TileSet::Io};
}

/// The same bytes of each of a run of tiles.
struct Buffer {
  static constexpr Bytes alignment{8};  ///< The widest load.

  std::string name;
  traces::BufferKind kind = traces::BufferKind::Activation;
  std::int64_t operation = -1;
  StepId routine;  ///< The entry point or called graph whose frame holds it; unset if it is always live.
  Place place;
  TileRange tiles;
  Bytes bytes;
  Bytes address;
  /// The size of the whole tensor; none for an op's temporary, which another plan might do without.
  Bytes tensorBytes;
  /// The first and last of DeviceProgram::order at which a buffer of a routine is live.
  std::int64_t firstLive = -1;
  std::int64_t lastLive = -1;
  bool steersControl = false;  ///< A branch depends on it, so even a timing-only run computes it.

  bool isAlwaysLive() const { return !routine; }
  Bytes footprint() const { return roundUp(bytes, alignment); }
};

/// Room on one IPU's tiles that holds no tensor.
struct CodeSegment {
  std::string name;
  traces::BufferKind kind = traces::BufferKind::ControlCode;
  std::int64_t ipu = 0;
  std::vector<Bytes> byTile;
  Bytes address;

  /// These are alike on all tiles, and lie below the buffers. The others follow each tile's highest buffer.
  bool isAtBottom() const { return kind == traces::BufferKind::Stack || kind == traces::BufferKind::Reserved; }
};

struct VertexOperand {
  BufferId buffer;
  Bytes offset;
};

/// A value inside a fused vertex, for RunHooks::observe.
struct Tap {
  std::int64_t instruction = 0;
  ProbeId probe;
  DType dtype = DType::Float32;
  Ints loopOfAxis;  ///< Empty if the value's axes are the grid's loops, in order.
};

/// One vertex on each tile of a grid.
struct ComputeSet {
  std::shared_ptr<const Vertex> vertex;
  Layout grid;
  std::vector<VertexOperand> inputs;
  std::vector<BufferId> outputs;
  std::vector<Tap> taps;
  Ints origin;  ///< If the op is done in turns, where the grid starts in its loops.
  /// The workers go on to it from the compute set before, whose results they still hold.
  bool isJoined = false;

  VertexCost cost(const Worker& worker, const Shape& block) const {
    const std::optional<VertexCost> joined = isJoined ? vertex->joinedCost(worker, block) : std::nullopt;
    return joined ? *joined : vertex->cost(worker, block);
  }
};

/// A compute set of copy vertices.
struct LocalCopy {
  std::vector<Transfer> transfers;
};

struct Exchange {
  std::vector<Transfer> transfers;
  bool feedsProduct = false;
  Cycles barrier;  ///< All that comes before its first word.
};

/// The members of a group of replicas, in the order in which a collective goes round them.
struct Ring {
  Ints ranks;      ///< By position.
  Ints positions;  ///< By rank.

  /// The rank that is `shift` positions on, or back if that is negative.
  std::int64_t after(std::int64_t rank, std::int64_t shift) const {
    const std::int64_t size = std::ssize(ranks);
    return ranks[(positions[rank] + shift % size + size) % size];
  }
};

struct LinkExchange {
  std::vector<Transfer> transfers;
  ReplicaGroups groups;  ///< The replicas that meet at its barrier.

  // In a collective, each replica sends a transfer to the member that is its shift further round the ring.
  std::shared_ptr<const Ring> ring;
  Ints shifts;  ///< By transfer.
  std::string algorithm;
};

/// A whole tensor as the host sees it.
struct HostView {
  TensorType type;
  Transfer transfer;
};

struct HostTransfer {
  OpKind kind = OpKind::HostLoad;  ///< A transfer, or Print.
  StreamId stream;
  RemoteBufferId remoteBuffer;
  Attributes printFormat;
  HostView data;
  HostView entry;       ///< Of a remote buffer.
  LinkTraffic traffic;  ///< On the host link, or to streaming memory.

  bool toDevice() const { return kind == OpKind::HostLoad || kind == OpKind::RemoteLoad; }
};

/// Begin, mid and end.
struct StreamCopy {
  std::vector<HostTransfer> transfers;
};

/// Shows a value to RunHooks::observe. It takes no time, and is in no profile.
struct Probe {
  ProbeId id;
  HostView value;
};

struct Sequence {};
struct Repeat {
  std::int64_t trips = 0;
};
struct Branch {
  HostView condition;
};
struct Call {
  BufferId code;  ///< If the code of its body on one IPU comes from streaming memory, where that is loaded to.
};

struct Step {
  std::variant<Sequence, Repeat, Branch, Call, ComputeSet, LocalCopy, Exchange, LinkExchange, StreamCopy, Probe> action;
  std::string name;
  std::int64_t operation = -1;
  std::vector<traces::Share> shares;
  std::vector<StepId> children;  ///< A Repeat or Call has its body; a Branch has what it runs if true and if false.
  std::vector<Place> places;     ///< The tile groups that take part in the step itself.

  /// What is known before a run: all of a compute set or exchange, the barrier of a branch, and the time that the
  /// tiles' own ports need in a link exchange or stream copy.
  Cycles cycles;
  /// For each of `places`, a table of DeviceProgram::description.
  Ints cyclesByTile;
  /// The number of its first step in the profile.
  std::int64_t profileStep = -1;

  // With all its children, so that a group can pass over what it has no part in.
  std::bitset<2 * maxIpusPerReplica> groups;
  Ints barriersByIpu;
  double stepCount = 0;

  /// It writes a buffer that steers control.
  bool steersControl = false;

  template <class Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }
  template <class... Actions>
  bool is() const {
    return (std::holds_alternative<Actions>(action) || ...);
  }
  bool isBarrier() const { return is<Exchange, LinkExchange, StreamCopy, Branch>(); }
  /// A profile shows a stream copy as its begin, mid and end.
  std::int64_t profileStepCount() const { return is<StreamCopy>() ? 3 : 1; }
};

/// What is written to tile memory before the first run.
struct InitialValue {
  BufferId buffer;
  HostView view;
  std::vector<Tensor> byReplica;  ///< One for all, or one each. A rank-0 tensor is a fill.
};

struct DeviceVariable {
  Variable declaration;
  std::optional<HostView> view;  ///< Unset if no step uses it, so that it stays on the host.
};

struct DeviceProgram {
  Target target;
  std::int64_t ioTiles = 0;
  std::int64_t ipusPerReplica = 1;
  std::int64_t replicas = 1;
  bool sharesCode = true;       ///< Between equal steps...
  double leastSharedWorth = 0;  ///< ...in runs that are worth this much. See countCode.
  Topology topology;

  std::vector<Buffer> buffers;
  std::vector<CodeSegment> code;
  std::map<std::string, Bytes> loadedCode;  ///< By the name of each such body: the most that a tile has of it.
  std::vector<Step> steps;
  std::map<std::string, StepId> entries;
  std::vector<InitialValue> initialValues;
  std::vector<DeviceVariable> variables;
  std::vector<Stream> streams;
  std::vector<RemoteBuffer> remoteBuffers;

  /// The steps that do work, in program order: a loop body once, and a called graph at its first call.
  std::vector<StepId> order;
  traces::StaticProgram description;

  Buffer& operator[](BufferId id) { return buffers[id.index]; }
  const Buffer& operator[](BufferId id) const { return buffers[id.index]; }
  Step& operator[](StepId id) { return steps[id.index]; }
  const Step& operator[](StepId id) const { return steps[id.index]; }

  /// IO tiles are the last of their IPU.
  TileRange tilesOf(TileSet set) const {
    const std::int64_t compute = target.tile.count - ioTiles;
    return set == TileSet::Io ? TileRange{compute, ioTiles} : TileRange{0, compute};
  }
};

struct BufferUses {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
};

/// What the step itself touches, without its children.
BufferUses buffersOf(const Step& step);

/// How often a replica shows each probe while it runs `root`. Both arms of a branch count.
std::map<ProbeId, double> probeCounts(const DeviceProgram& device, StepId root);

/// The transfers of a local copy, an exchange or a link exchange; null for other steps.
const std::vector<Transfer>* transfersOf(const Step& step);

}  // namespace tilestep::emu
