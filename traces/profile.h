#pragma once

// What the emulator reports, as plain data. Times are tile cycles and sizes are bytes.
// Static parts describe one replica; events name IPUs of the whole system.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tilestep::traces {

/// The machine, as far as reading a profile needs it.
struct Machine {
  std::string name;
  std::string description;  ///< The resolved target, as TOML.
  double clockHz = 0;
  std::int64_t tilesPerIpu = 0;
  std::int64_t ioTiles = 0;  ///< The last this many tiles of each IPU.
  std::int64_t bytesPerTile = 0;
  std::int64_t ipusPerReplica = 1;
  std::int64_t replicas = 1;  ///< IPU i of replica r is IPU r * ipusPerReplica + i of the system.
};

/// The system's links. A profile of format 1 has none.
struct Network {
  /// The first nodes are the IPUs of whole racks, by their numbers. Switches follow, and then gateways.
  struct Node {
    std::string name;
    std::int64_t rack = 0;
  };
  /// One direction of a link between two nodes.
  struct Link {
    std::int64_t from = 0;
    std::int64_t to = 0;
    double bytesPerSecond = 0;
  };

  std::string topology;  ///< Of each rack: "ladder", "torus", "switch" or "list".
  std::int64_t ipusPerRack = 0;
  std::int64_t ipusPerGateway = 0;  ///< Consecutive ones. They reach it without a link.
  std::vector<Node> nodes;
  std::vector<Link> links;
};

/// What one link carried in a run.
struct LinkLoad {
  std::int64_t bytes = 0;  ///< Of payload.
  std::int64_t packets = 0;
  std::int64_t busyCycles = 0;
};

/// An op that the user wrote, in one phase and pipeline stage.
struct Operation {
  std::string type;
  std::string name;
  std::string scope;
  std::string file;
  std::int64_t line = 0;
  std::string phase;        ///< "forward", "recompute", "backward" or "update".
  std::int64_t stage = -1;  ///< -1 outside a pipeline.
};

/// A figure for each of a run of consecutive tiles of one IPU. All other tiles have zero.
struct TileTable {
  std::int64_t firstTile = 0;
  std::vector<std::int64_t> values;
};

enum class StepKind : std::uint8_t {
  Compute,
  Exchange,      ///< On one chip, with its barrier.
  LinkExchange,  ///< Between IPUs, with its barrier.
  StreamBegin,
  StreamMid,
  StreamEnd,
  Sequence,
  Repeat,  ///< Has one child, the body.
  Branch,  ///< Has two children. Its own events are the barrier that shares the condition.
  Call,    ///< Has one child, which other calls share.
};

/// One tile group's part in a step.
struct StepPart {
  std::int64_t ipu = 0;  ///< Within the replica.
  bool onIoTiles = false;
  /// A table of each tile's busy cycles in a Compute or an Exchange. With -1, all are held for the whole step.
  std::int64_t cyclesByTile = -1;
  std::int64_t bytesIn = 0;
  std::int64_t bytesOut = 0;
};

/// What one op has in a step that moves the tensors of several.
struct Share {
  std::int64_t operation = -1;
  std::int64_t bytes = 0;
};

/// A node of the static program.
struct Step {
  StepKind kind = StepKind::Sequence;
  std::string name;  ///< Scope, op and what the step does for it, joined by '/'.
  std::int64_t operation = -1;
  std::string vertex;  ///< The kind of vertex in a Compute.
  std::vector<StepPart> parts;
  std::vector<std::int64_t> children;
  std::int64_t trips = 1;
  std::int64_t flops = 0;
  /// No schedule could run this step's work faster: matrix arithmetic at the peak rate of all the group's tiles for a
  /// Compute, payload at the link's rate for a StreamMid or LinkExchange, the busiest port's words for an Exchange.
  double lowerBound = 0;
  std::vector<Share> shares;  ///< Empty if it works for `operation` alone. Otherwise that has the largest.
};

enum class BufferKind : std::uint8_t {
  Variable,
  Constant,
  Activation,
  Message,   ///< Operands that an exchange brought to a tile.
  Reserved,  ///< What the target sets aside beyond the kinds below. In a profile of format 1 it stands for them all.
  Stack,
  // Code follows the highest of a tile's other buffers, in the order of StaticProgram::buffers, so it has no address.
  VertexCode,  ///< Named after its kind of vertex.
  VertexState,
  ControlCode,
  ExchangeCode,
  LinkExchangeCode,
  HostExchangeCode,
};

/// A tensor's room in tile memory. It has the same address on each of its tiles.
struct Buffer {
  std::string name;
  BufferKind kind = BufferKind::Activation;
  std::int64_t operation = -1;
  std::int64_t ipu = 0;
  std::int64_t bytesByTile = 0;  ///< A table.
  std::int64_t address = 0;
  /// The positions in StaticProgram::liveness at which it is live, as half-open ranges. None means always.
  std::vector<std::pair<std::int64_t, std::int64_t>> live;
};

struct IpuMemory {
  std::vector<std::int64_t> includingGaps;  ///< By tile: the end of its highest buffer.
  std::vector<std::int64_t> excludingGaps;  ///< By tile: the most bytes that are live at once.
};

/// A buffer in streaming memory. Each replica has its own.
struct OffChipBuffer {
  std::string name;
  std::int64_t ipu = 0;
  std::int64_t bytes = 0;
};

/// All that is known before a run. Integers that name an operation, a step or a table index these vectors.
struct StaticProgram {
  Machine machine;
  std::map<std::string, std::string> options;
  std::vector<Operation> operations;
  std::vector<TileTable> tables;
  std::vector<Step> steps;
  std::map<std::string, std::int64_t> entries;  ///< The root step of each entry point.
  /// The steps that are not control flow, in program order: a loop body once, a called graph at its first call.
  std::vector<std::int64_t> liveness;
  std::vector<Buffer> buffers;
  std::vector<IpuMemory> memory;  ///< By IPU of a replica. A program that does not fit has figures past capacity.
  Network network;
  std::vector<OffChipBuffer> offChip;  ///< A profile of format 1 lists none.
};

/// One tile group spent [start, end) in a step, having waited for its barrier before that.
struct Event {
  std::int64_t step = 0;
  std::int64_t ipu = 0;  ///< Of the system.
  bool onIoTiles = false;
  std::int64_t start = 0;  ///< From the start of the run.
  std::int64_t end = 0;
};

/// Takes a run as it happens. Events come in order of their ends; those of one tile group never overlap.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  /// A run that fails is begun but never ended.
  virtual void beginRun(const std::string& entry) = 0;
  virtual void record(const Event& event) = 0;
  /// Comes once, after the events, with a load for each of Network::links.
  virtual void recordLinks(const std::vector<LinkLoad>& /*loads*/) {}
  virtual void endRun(std::int64_t cycles) = 0;

  /// Takes the events since its period began as if they came `times` more times, one period after another.
  using Repeater = std::function<void(std::int64_t times)>;
  /// What follows may be one period of a steady state. A recorder that needs every event returns nothing.
  virtual Repeater beginPeriod() { return {}; }
};

}  // namespace tilestep::traces
