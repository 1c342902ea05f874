#include <cmath>
#include <stdexcept>

#include "profile.pb.h"
#include "traces/format.h"

namespace tilestep::traces {
namespace {

/// Far beyond any machine. Readers size arrays by these counts, so a damaged one must not be believed.
constexpr std::int64_t mostTilesOrIpus = 1 << 16;

/// `value`, which must lie in [low, end).
std::int64_t within(std::int64_t value, std::int64_t low, std::int64_t end, const char* what) {
  requireInRange(low <= value && value < end, what);
  return value;
}

std::int64_t figure(std::int64_t value, const char* what) { return within(value, 0, largestFigure, what); }

Machine decodeMachine(const pb::Machine& message) {
  requireInRange(std::isfinite(message.clock_hz()) && message.clock_hz() > 0, "the clock rate");
  const std::int64_t ipus = within(message.ipus_per_replica(), 1, mostTilesOrIpus, "the number of IPUs");
  return {
      .name = message.name(),
      .description = message.description(),
      .clockHz = message.clock_hz(),
      .tilesPerIpu = within(message.tiles_per_ipu(), 1, mostTilesOrIpus, "the number of tiles"),
      .ioTiles = within(message.io_tiles(), 0, message.tiles_per_ipu(), "the number of IO tiles"),
      .bytesPerTile = within(message.bytes_per_tile(), 1, largestFigure, "the size of a tile"),
      .ipusPerReplica = ipus,
      .replicas = within(message.replicas(), 1, mostTilesOrIpus / ipus + 1, "the number of replicas"),
  };
}

Network decodeNetwork(const pb::Network& message) {
  Network network{message.topology(), within(message.ipus_per_rack(), 0, mostTilesOrIpus, "the size of a rack"),
                  within(message.ipus_per_gateway(), 0, mostTilesOrIpus, "the IPUs of a gateway")};
  for (const pb::Network::Node& node : message.nodes()) {
    network.nodes.push_back({node.name(), within(node.rack(), 0, message.nodes_size(), "a node's rack")});
  }
  for (const pb::Network::Link& link : message.links()) {
    requireInRange(std::isfinite(link.bytes_per_second()) && link.bytes_per_second() > 0, "a link's rate");
    network.links.push_back({within(link.from(), 0, message.nodes_size(), "a link's end"),
                             within(link.to(), 0, message.nodes_size(), "a link's end"), link.bytes_per_second()});
  }
  return network;
}

Operation decodeOperation(const pb::Operation& message) {
  return {message.type(), message.name(),  message.scope(), message.file(),
          message.line(), message.phase(), message.stage()};
}

TileTable decodeTable(const pb::TileTable& message, std::int64_t tiles) {
  TileTable table{.firstTile = within(message.first_tile(), 0, tiles + 1, "a table's first tile")};
  requireInRange(message.values_size() == message.repeats_size(), "a table's length");
  for (int i = 0; i < message.values_size(); ++i) {
    const std::int64_t room = tiles - table.firstTile - std::ssize(table.values);
    table.values.insert(table.values.end(), within(message.repeats(i), 1, room + 1, "a table's length"),
                        figure(message.values(i), "a tile's figure"));
  }
  return table;
}

Step decodeStep(const pb::Step& message, const pb::Program& program) {
  requireInRange(pb::Step::Kind_IsValid(message.kind()), "a step's kind");
  requireInRange(std::isfinite(message.lower_bound()) && message.lower_bound() >= 0, "a step's lower bound");
  Step step{
      .kind = static_cast<StepKind>(message.kind()),
      .name = message.name(),
      .operation = within(message.operation(), -1, program.operations_size(), "a step's op"),
      .vertex = message.vertex(),
      .trips = message.trips(),
      .flops = message.flops(),
      .lowerBound = message.lower_bound(),
  };
  for (const pb::StepPart& part : message.parts()) {
    step.parts.push_back({
        .ipu = within(part.ipu(), 0, program.machine().ipus_per_replica(), "a step's IPU"),
        .onIoTiles = part.on_io_tiles(),
        .cyclesByTile = within(part.cycles_by_tile(), -1, program.tables_size(), "a step's table"),
        .bytesIn = figure(part.bytes_in(), "a step's size"),
        .bytesOut = figure(part.bytes_out(), "a step's size"),
    });
  }
  for (const pb::Share& share : message.shares()) {
    step.shares.push_back(
        {within(share.operation(), -1, program.operations_size(), "a share's op"), figure(share.bytes(), "a share")});
  }
  for (const std::int64_t child : message.children()) {
    step.children.push_back(within(child, 0, program.steps_size(), "a step's child"));
  }
  return step;
}

Buffer decodeBuffer(const pb::Buffer& message, const pb::Program& program) {
  requireInRange(pb::Buffer::Kind_IsValid(message.kind()), "a buffer's kind");
  requireInRange(message.live_size() % 2 == 0, "a buffer's lifetime");
  Buffer buffer{
      .name = message.name(),
      .kind = static_cast<BufferKind>(message.kind()),
      .operation = within(message.operation(), -1, program.operations_size(), "a buffer's op"),
      .ipu = within(message.ipu(), 0, program.machine().ipus_per_replica(), "a buffer's IPU"),
      .bytesByTile = within(message.bytes_by_tile(), 0, program.tables_size(), "a buffer's table"),
      .address = figure(message.address(), "a buffer's address"),
  };
  const std::int64_t limit = program.liveness_size() + 1;
  for (int i = 0; i < message.live_size(); i += 2) {
    const std::int64_t start = within(message.live(i), 0, limit, "a buffer's lifetime");
    buffer.live.emplace_back(start, within(message.live(i + 1), start, limit, "a buffer's lifetime"));
  }
  return buffer;
}

std::vector<std::int64_t> decodeTileBytes(const google::protobuf::RepeatedField<std::int64_t>& bytes,
                                          std::int64_t tiles) {
  requireInRange(bytes.size() == tiles, "the length of the memory map");
  for (const std::int64_t value : bytes) figure(value, "a tile's memory");
  return {bytes.begin(), bytes.end()};
}

/// Takes away steps that have no parents left. Any that remain are on or under a cycle.
bool isAcyclic(const std::vector<Step>& steps) {
  std::vector<std::int64_t> parents(steps.size());
  for (const Step& step : steps) {
    for (const std::int64_t child : step.children) ++parents[child];
  }
  std::vector<std::int64_t> taken;
  for (std::int64_t step = 0; step < std::ssize(steps); ++step) {
    if (parents[step] == 0) taken.push_back(step);
  }
  for (std::size_t next = 0; next < taken.size(); ++next) {
    for (const std::int64_t child : steps[taken[next]].children) {
      if (--parents[child] == 0) taken.push_back(child);
    }
  }
  return taken.size() == steps.size();
}

}  // namespace

void requireInRange(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(std::string(what) + " is out of range");
}

StaticProgram decode(const pb::Program& message) {
  StaticProgram program{.machine = decodeMachine(message.machine()), .network = decodeNetwork(message.network())};
  const std::int64_t tiles = program.machine.tilesPerIpu;
  for (const pb::Option& option : message.options()) program.options[option.key()] = option.value();
  for (const pb::Operation& operation : message.operations()) program.operations.push_back(decodeOperation(operation));
  for (const pb::TileTable& table : message.tables()) program.tables.push_back(decodeTable(table, tiles));
  for (const pb::Step& step : message.steps()) program.steps.push_back(decodeStep(step, message));
  requireInRange(isAcyclic(program.steps), "the nesting of steps");
  for (const pb::Entry& entry : message.entries()) {
    program.entries[entry.name()] = within(entry.step(), 0, message.steps_size(), "an entry point");
  }
  for (const std::int64_t step : message.liveness()) {
    program.liveness.push_back(within(step, 0, message.steps_size(), "a liveness step"));
  }
  for (const pb::Buffer& buffer : message.buffers()) program.buffers.push_back(decodeBuffer(buffer, message));
  for (const pb::OffChipBuffer& buffer : message.off_chip()) {
    program.offChip.push_back({buffer.name(), within(buffer.ipu(), 0, program.machine.ipusPerReplica, "a buffer's IPU"),
                               figure(buffer.bytes(), "a buffer's size")});
  }
  requireInRange(message.memory_size() == program.machine.ipusPerReplica, "the number of memory maps");
  for (const pb::IpuMemory& memory : message.memory()) {
    program.memory.push_back(
        {decodeTileBytes(memory.including_gaps(), tiles), decodeTileBytes(memory.excluding_gaps(), tiles)});
  }
  return program;
}

std::vector<Event> decode(const pb::Events& message, const StaticProgram& program) {
  const int count = message.step_size();
  requireInRange(message.group_size() == count && message.end_delta_size() == count && message.duration_size() == count,
                 "the number of events");
  const std::int64_t groups = 2 * program.machine.ipusPerReplica * program.machine.replicas;
  std::vector<Event> events;
  std::int64_t end = 0;
  for (int i = 0; i < count; ++i) {
    end += within(message.end_delta(i), -end, largestFigure - end, "an event's end");
    const std::int64_t group = within(message.group(i), 0, groups, "an event's IPU");
    events.push_back({
        .step = within(message.step(i), 0, std::ssize(program.steps), "an event's step"),
        .ipu = group / 2,
        .onIoTiles = group % 2 == 1,
        .start = end - within(message.duration(i), 0, end + 1, "an event's start"),
        .end = end,
    });
  }
  return events;
}

std::vector<LinkLoad> decode(const pb::LinkLoads& message, const StaticProgram& program) {
  const int count = message.bytes_size();
  requireInRange(count == std::ssize(program.network.links) && message.packets_size() == count &&
                     message.busy_cycles_size() == count,
                 "the number of links");
  std::vector<LinkLoad> loads;
  for (int i = 0; i < count; ++i) {
    loads.push_back({figure(message.bytes(i), "a link's load"), figure(message.packets(i), "a link's load"),
                     figure(message.busy_cycles(i), "a link's load")});
  }
  return loads;
}

}  // namespace tilestep::traces
