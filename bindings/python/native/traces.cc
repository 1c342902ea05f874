#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <fstream>

#include "bindings/python/native/areas.h"
#include "ir/base/error.h"
#include "traces/format.h"
#include "traces/perfetto.h"
#include "traces/reader.h"
#include "traces/writer.h"

namespace tilestep::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using namespace traces;

using Integers = nb::ndarray<nb::numpy, std::int64_t>;
using Path = std::filesystem::path;

/// Names come from users' files, which need not be valid UTF-8.
nb::str toText(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

Integers toArray(std::vector<std::int64_t> values, std::initializer_list<std::size_t> shape) {
  auto* held = new std::vector<std::int64_t>(std::move(values));
  const nb::capsule owner(held, [](void* data) noexcept { delete static_cast<std::vector<std::int64_t>*>(data); });
  return {held->data(), shape, owner};
}

/// A plain struct, which Python can also fill in.
template <class T>
class Struct {
 public:
  Struct(nb::handle scope, const char* name) : class_(scope, name) { class_.def(nb::init<>()); }

  template <class Field>
  Struct& field(const char* name, Field T::* member) {
    class_.def_rw(name, member);
    return *this;
  }

  Struct& text(const char* name, std::string T::* member) {
    class_.def_prop_rw(
        name, [member](const T& self) { return toText(self.*member); },
        [member](T& self, const std::string& value) { self.*member = value; });
    return *this;
  }

  Struct& array(const char* name, std::vector<std::int64_t> T::* member) {
    class_.def_prop_rw(
        name, [member](const T& self) { return toArray(self.*member, {(self.*member).size()}); },
        [member](T& self, const std::vector<std::int64_t>& values) { self.*member = values; },
        nb::for_getter(nb::rv_policy::move));
    return *this;
  }

  Struct& texts(const char* name, std::map<std::string, std::string> T::* member) {
    class_.def_prop_rw(
        name,
        [member](const T& self) {
          nb::typed<nb::dict, nb::str, nb::str> texts;
          for (const auto& [key, value] : self.*member) texts[toText(key)] = toText(value);
          return texts;
        },
        [member](T& self, const std::map<std::string, std::string>& texts) { self.*member = texts; });
    return *this;
  }

 private:
  nb::class_<T> class_;
};

/// The first `limit` events of a run, as rows of step, tile group, start and end.
Integers eventRows(const Profile& profile, std::size_t run, std::size_t limit) {
  struct Collector final : Recorder {
    void beginRun(const std::string& /*entry*/) override {}
    void record(const Event& event) override {
      if (rows == limit) return;
      cells.insert(cells.end(), {event.step, groupOf(event), event.start, event.end});
      ++rows;
    }
    void endRun(std::int64_t /*cycles*/) override {}

    std::size_t limit = 0;
    std::size_t rows = 0;
    std::vector<std::int64_t> cells;
  } collector;
  collector.limit = limit;
  profile.replay(run, collector);
  return toArray(std::move(collector.cells), {collector.rows, 4});
}

void writePerfettoFile(const Profile& profile, const Path& path) {
  std::ofstream stream(path, std::ios::binary);
  if (stream) writePerfetto(profile, stream);
  if (stream.flush()) return;
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
  throw nb::python_error();
}

void bindSteps(nb::module_& module) {
  nb::enum_<StepKind>(module, "StepKind")
      .value("COMPUTE", StepKind::Compute)
      .value("EXCHANGE", StepKind::Exchange)
      .value("LINK_EXCHANGE", StepKind::LinkExchange)
      .value("STREAM_BEGIN", StepKind::StreamBegin)
      .value("STREAM_MID", StepKind::StreamMid)
      .value("STREAM_END", StepKind::StreamEnd)
      .value("SEQUENCE", StepKind::Sequence)
      .value("REPEAT", StepKind::Repeat)
      .value("BRANCH", StepKind::Branch)
      .value("CALL", StepKind::Call);
  Struct<Operation>(module, "Operation")
      .text("type", &Operation::type)
      .text("name", &Operation::name)
      .text("scope", &Operation::scope)
      .text("file", &Operation::file)
      .field("line", &Operation::line)
      .text("phase", &Operation::phase)
      .field("stage", &Operation::stage);
  Struct<StepPart>(module, "StepPart")
      .field("ipu", &StepPart::ipu)
      .field("on_io_tiles", &StepPart::onIoTiles)
      .field("cycles_by_tile", &StepPart::cyclesByTile)
      .field("bytes_in", &StepPart::bytesIn)
      .field("bytes_out", &StepPart::bytesOut);
  Struct<Step>(module, "ProfiledStep")
      .field("kind", &Step::kind)
      .text("name", &Step::name)
      .field("operation", &Step::operation)
      .text("vertex", &Step::vertex)
      .field("parts", &Step::parts)
      .field("children", &Step::children)
      .field("trips", &Step::trips)
      .field("flops", &Step::flops)
      .field("lower_bound", &Step::lowerBound);
}

void bindNetwork(nb::module_& module) {
  Struct<Network::Node>(module, "NetworkNode").text("name", &Network::Node::name).field("rack", &Network::Node::rack);
  Struct<Network::Link>(module, "NetworkLink")
      .field("sender", &Network::Link::from)
      .field("receiver", &Network::Link::to)
      .field("bytes_per_second", &Network::Link::bytesPerSecond);
  Struct<Network>(module, "Network")
      .text("topology", &Network::topology)
      .field("ipus_per_rack", &Network::ipusPerRack)
      .field("ipus_per_gateway", &Network::ipusPerGateway)
      .field("nodes", &Network::nodes)
      .field("links", &Network::links);
  Struct<LinkLoad>(module, "LinkLoad")
      .field("bytes", &LinkLoad::bytes)
      .field("packets", &LinkLoad::packets)
      .field("busy_cycles", &LinkLoad::busyCycles);
}

void bindStaticProgram(nb::module_& module) {
  Struct<Machine>(module, "Machine")
      .text("name", &Machine::name)
      .text("description", &Machine::description)
      .field("clock_hz", &Machine::clockHz)
      .field("tiles_per_ipu", &Machine::tilesPerIpu)
      .field("io_tiles", &Machine::ioTiles)
      .field("bytes_per_tile", &Machine::bytesPerTile)
      .field("ipus_per_replica", &Machine::ipusPerReplica)
      .field("replicas", &Machine::replicas);
  Struct<TileTable>(module, "TileTable").field("first_tile", &TileTable::firstTile).array("values", &TileTable::values);
  nb::enum_<BufferKind>(module, "BufferKind")
      .value("VARIABLE", BufferKind::Variable)
      .value("CONSTANT", BufferKind::Constant)
      .value("ACTIVATION", BufferKind::Activation)
      .value("MESSAGE", BufferKind::Message)
      .value("RESERVED", BufferKind::Reserved)
      .value("STACK", BufferKind::Stack)
      .value("VERTEX_CODE", BufferKind::VertexCode)
      .value("VERTEX_STATE", BufferKind::VertexState)
      .value("CONTROL_CODE", BufferKind::ControlCode)
      .value("EXCHANGE_CODE", BufferKind::ExchangeCode)
      .value("LINK_EXCHANGE_CODE", BufferKind::LinkExchangeCode)
      .value("HOST_EXCHANGE_CODE", BufferKind::HostExchangeCode);
  Struct<Buffer>(module, "TileBuffer")
      .text("name", &Buffer::name)
      .field("kind", &Buffer::kind)
      .field("operation", &Buffer::operation)
      .field("ipu", &Buffer::ipu)
      .field("bytes_by_tile", &Buffer::bytesByTile)
      .field("address", &Buffer::address)
      .field("live", &Buffer::live);
  Struct<IpuMemory>(module, "IpuMemory")
      .array("including_gaps", &IpuMemory::includingGaps)
      .array("excluding_gaps", &IpuMemory::excludingGaps);
  Struct<OffChipBuffer>(module, "OffChipBuffer")
      .text("name", &OffChipBuffer::name)
      .field("ipu", &OffChipBuffer::ipu)
      .field("bytes", &OffChipBuffer::bytes);
  Struct<StaticProgram>(module, "StaticProgram")
      .field("machine", &StaticProgram::machine)
      .texts("options", &StaticProgram::options)
      .field("operations", &StaticProgram::operations)
      .field("tables", &StaticProgram::tables)
      .field("steps", &StaticProgram::steps)
      .field("entries", &StaticProgram::entries)
      .field("liveness", &StaticProgram::liveness)
      .field("buffers", &StaticProgram::buffers)
      .field("memory", &StaticProgram::memory)
      .field("network", &StaticProgram::network)
      .field("off_chip", &StaticProgram::offChip);
}

void bindSummary(nb::module_& module) {
  Struct<Breakdown>(module, "Breakdown")
      .field("compute", &Breakdown::compute)
      .field("exchange", &Breakdown::exchange)
      .field("ipu_link", &Breakdown::ipuLink)
      .field("host_io", &Breakdown::hostIo)
      .field("wait", &Breakdown::wait);
  Struct<HostTime>(module, "HostTime")
      .field("total", &HostTime::total)
      .field("hidden", &HostTime::hidden)
      .field("on_compute_tiles", &HostTime::onComputeTiles)
      .field("before_compute", &HostTime::beforeCompute)
      .field("after_compute", &HostTime::afterCompute)
      .field("at_hand_over", &HostTime::atHandOver)
      .field("at_other_ipus", &HostTime::atOtherIpus);
  Struct<LowerBounds>(module, "LowerBounds")
      .field("compute", &LowerBounds::compute)
      .field("exchange", &LowerBounds::exchange)
      .field("ipu_link", &LowerBounds::ipuLink)
      .field("host_link", &LowerBounds::hostLink);
  Struct<MemoryPeak::Tensor>(module, "PeakTensor")
      .text("name", &MemoryPeak::Tensor::name)
      .field("bytes", &MemoryPeak::Tensor::bytes);
  Struct<MemoryPeak>(module, "MemoryPeak")
      .field("position", &MemoryPeak::position)
      .text("step", &MemoryPeak::step)
      .field("tensor_bytes", &MemoryPeak::tensorBytes)
      .field("code_bytes", &MemoryPeak::codeBytes)
      .field("later_call_bytes", &MemoryPeak::laterCallBytes)
      .field("gap_bytes", &MemoryPeak::gapBytes)
      .field("largest", &MemoryPeak::largest);
  Struct<MemorySummary>(module, "MemorySummary")
      .field("off_chip_bytes", &MemorySummary::offChipBytes)
      .field("peak", &MemorySummary::peak)
      .field("max_tile_bytes", &MemorySummary::maxTileBytes)
      .field("mean_tile_bytes", &MemorySummary::meanTileBytes)
      .field("fullest_ipu", &MemorySummary::fullestIpu)
      .field("fullest_tile", &MemorySummary::fullestTile)
      .field("tiles_over_capacity", &MemorySummary::tilesOverCapacity);
  Struct<OperationCost>(module, "OperationCost")
      .field("index", &OperationCost::index)
      .field("operation", &OperationCost::operation)
      .field("cycles", &OperationCost::cycles)
      .field("compute_cycles", &OperationCost::computeCycles)
      .field("flops", &OperationCost::flops)
      .field("bytes", &OperationCost::bytes);
  Struct<IpuSummary>(module, "IpuSummary")
      .field("overlap", &IpuSummary::overlap)
      .field("breakdown", &IpuSummary::breakdown)
      .field("host_time", &IpuSummary::hostTime);
  Struct<Summary>(module, "Summary")
      .field("machine", &Summary::machine)
      .texts("options", &Summary::options)
      .field("memory", &Summary::memory)
      .field("cycles", &Summary::cycles)
      .field("seconds", &Summary::seconds)
      .field("ipus", &Summary::ipus)
      .field("bounds", &Summary::bounds)
      .field("work_by_ipu", &Summary::workByIpu)
      .field("operations", &Summary::operations);
}

void bindProfiles(nb::module_& module) {
  Struct<Run>(module, "ProfiledRun")
      .text("entry", &Run::entry)
      .text("name", &Run::name)
      .field("cycles", &Run::cycles)
      .field("event_count", &Run::eventCount)
      .field("links", &Run::links);
  nb::class_<Profile>(module, "ProfileData")
      .def(nb::init<Path>(), "path"_a)
      .def_prop_ro("program", &Profile::program)
      .def_prop_ro("runs", &Profile::runs)
      .def_prop_ro("format_version", &Profile::formatVersion)
      .def_prop_ro("warning", [](const Profile& self) { return toText(self.warning()); })
      .def("summary", &Profile::summary, "run"_a)
      .def("summary_without_run", [](const Profile& self) { return Analyser(self.program()).summary(); })
      .def("events", &eventRows, "run"_a, "limit"_a)
      .def("write_perfetto", &writePerfettoFile, "path"_a);
  nb::class_<ProfileWriter>(module, "ProfileWriter")
      .def("__init__", [](ProfileWriter* self, const StaticProgram& program,
                          const Path& folder) { new (self) ProfileWriter(program, {.folder = folder}); })
      .def("begin_run", &ProfileWriter::beginRun)
      .def("record", [](ProfileWriter& self, std::int64_t step, std::int64_t ipu, bool onIoTiles, std::int64_t start,
                        std::int64_t end) { self.record({step, ipu, onIoTiles, start, end}); })
      .def("end_run", &ProfileWriter::endRun)
      .def("publish", &ProfileWriter::publish);
}

}  // namespace

void bindTraces(nb::module_& module) {
  // traces/ cannot include Error, so its own error becomes one here and goes on to Error's translator.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ProfileError& error) {
      throw Error("{}", toText(error.what()).c_str());
    }
  });
  bindSteps(module);
  bindNetwork(module);
  bindStaticProgram(module);
  bindSummary(module);
  bindProfiles(module);
}

}  // namespace tilestep::python
