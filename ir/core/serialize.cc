#include "ir/core/serialize.h"

#include <limits>

#include "ir/base/error.h"
#include "ir/core/verifier.h"
#include "program.pb.h"

namespace tilestep {
namespace {

constexpr std::string_view formatName = "tilestep program";
constexpr std::int64_t formatVersion = 2;
constexpr std::size_t maxMessageBytes = std::numeric_limits<int>::max();

using SavedIds = google::protobuf::RepeatedField<std::int64_t>;
using SavedAttributes = google::protobuf::RepeatedPtrField<saved::Attribute>;

template <class IdType>
void save(const std::vector<IdType>& ids, SavedIds* out) {
  for (const IdType id : ids) out->Add(id.index);
}

template <class IdType>
std::vector<IdType> loadIds(const SavedIds& in) {
  std::vector<IdType> ids;
  for (const std::int64_t index : in) ids.push_back({index});
  return ids;
}

void save(const TensorType& type, saved::Type* out) {
  out->set_dtype(std::string(nameOf(type.dtype)));
  out->mutable_shape()->Assign(type.shape.begin(), type.shape.end());
}

TensorType load(const saved::Type& in) { return {parseDType(in.dtype()), {in.shape().begin(), in.shape().end()}}; }

void save(const Tensor& tensor, saved::Tensor* out) {
  save(tensor.type(), out->mutable_type());
  out->set_data(tensor.data(), tensor.bytes().size());
}

Tensor load(const saved::Tensor& in) { return Tensor::fromBytes(load(in.type()), std::as_bytes(std::span(in.data()))); }

struct AttributeSaver {
  saved::Attribute* out;

  void operator()(std::int64_t value) const { out->set_integer(value); }
  void operator()(double value) const { out->set_real(value); }
  void operator()(const std::string& value) const { out->set_text(value); }
  void operator()(const Ints& list) const {
    out->mutable_integers()->mutable_values()->Assign(list.begin(), list.end());
  }
  void operator()(const std::vector<double>& list) const {
    out->mutable_reals()->mutable_values()->Assign(list.begin(), list.end());
  }
  void operator()(const std::vector<std::string>& list) const {
    out->mutable_texts()->mutable_values()->Assign(list.begin(), list.end());
  }
  void operator()(const Tensor& value) const { save(value, out->mutable_tensor()); }
};

void save(const Attributes& attributes, SavedAttributes* out) {
  for (const auto& [name, value] : attributes.entries()) {
    saved::Attribute* const entry = out->Add();
    entry->set_name(name);
    std::visit(AttributeSaver{entry}, value);
  }
}

Attribute load(const saved::Attribute& in) {
  switch (in.value_case()) {
    case saved::Attribute::kInteger:
      return in.integer();
    case saved::Attribute::kReal:
      return in.real();
    case saved::Attribute::kText:
      return in.text();
    case saved::Attribute::kIntegers:
      return Ints(in.integers().values().begin(), in.integers().values().end());
    case saved::Attribute::kReals:
      return std::vector<double>(in.reals().values().begin(), in.reals().values().end());
    case saved::Attribute::kTexts:
      return std::vector<std::string>(in.texts().values().begin(), in.texts().values().end());
    case saved::Attribute::kTensor:
      return load(in.tensor());
    default:
      throw Error("the attribute '{}' has no value", in.name());
  }
}

Attributes load(const SavedAttributes& in) {
  Attributes attributes;
  for (const saved::Attribute& entry : in) attributes.set(entry.name(), load(entry));
  return attributes;
}

void save(const OpContext& context, saved::Context* out) {
  if (context.ipu) out->set_ipu(*context.ipu);
  if (context.stage) out->set_stage(*context.stage);
  out->set_on_io_tiles(context.tileSet == TileSet::Io);
  out->set_phase(static_cast<saved::Context::Phase>(context.phase));
  out->set_type(context.origin.type);
  out->set_name(context.origin.name);
  out->set_scope(context.origin.scope);
  out->set_file(context.origin.file);
  out->set_line(context.origin.line);
  save(context.annotations.named(), out->mutable_hints());
}

OpContext load(const saved::Context& in) {
  if (!saved::Context::Phase_IsValid(in.phase())) throw Error("there is no phase {}", static_cast<int>(in.phase()));
  // A file may also hold annotations that have no effect, such as those for in-placing.
  Annotations annotations;
  const Attributes hints = load(in.hints());
  for (const auto& [name, value] : hints.entries()) annotations.set(name, value);
  return {.ipu = in.has_ipu() ? std::optional(in.ipu()) : std::nullopt,
          .tileSet = in.on_io_tiles() ? TileSet::Io : TileSet::Compute,
          .stage = in.has_stage() ? std::optional(in.stage()) : std::nullopt,
          .phase = static_cast<Phase>(in.phase()),
          .origin = {in.type(), in.name(), in.scope(), in.file(), in.line()},
          .annotations = annotations};
}

void save(const Op& op, saved::Op* out) {
  out->set_kind(std::string(nameOf(op.kind)));
  out->set_composite(op.composite);
  out->set_version(op.version);
  save(op.inputs, out->mutable_inputs());
  save(op.outputs, out->mutable_outputs());
  save(op.attributes, out->mutable_attributes());
  save(op.graphs, out->mutable_graphs());
  save(op.context, out->mutable_context());
}

Op load(const saved::Op& in) {
  return {parseOpKind(in.kind()),
          in.composite(),
          in.version(),
          loadIds<ValueId>(in.inputs()),
          loadIds<ValueId>(in.outputs()),
          load(in.attributes()),
          loadIds<GraphId>(in.graphs()),
          load(in.context())};
}

void save(const Location& location, saved::Location* out) {
  if (location.buffer) out->set_buffer(location.buffer.index);
  out->set_entry(location.entry);
  if (!location.shards) return;
  saved::Shards* const shards = out->mutable_shards();
  shards->mutable_whole()->Assign(location.shards->whole.begin(), location.shards->whole.end());
  if (location.shards->rows != 1) shards->set_rows(location.shards->rows);
  for (const Ints& group : location.shards->groups) {
    shards->add_groups()->mutable_replicas()->Assign(group.begin(), group.end());
  }
}

Location load(const saved::Location& in) {
  Location location{.buffer = in.has_buffer() ? RemoteBufferId{in.buffer()} : RemoteBufferId{}, .entry = in.entry()};
  if (!in.has_shards()) return location;
  Shards& shards = location.shards.emplace();
  shards.whole.assign(in.shards().whole().begin(), in.shards().whole().end());
  if (in.shards().has_rows()) shards.rows = in.shards().rows();
  for (const auto& group : in.shards().groups()) {
    shards.groups.emplace_back(group.replicas().begin(), group.replicas().end());
  }
  return location;
}

/// The fields that values, variables, streams and remote buffers share.
template <class Item, class Saved>
Saved* saveNamed(const Item& item, Saved* out) {
  out->set_name(item.name);
  save(item.type, out->mutable_type());
  return out;
}

void save(const Graph& graph, saved::Graph* out) {
  out->set_name(graph.name);
  for (const ValueInfo& value : graph.values) saveNamed(value, out->add_values());
  save(graph.parameters, out->mutable_parameters());
  for (const Op& op : graph.ops) save(op, out->add_ops());
  save(graph.results, out->mutable_results());
}

Graph load(const saved::Graph& in) {
  Graph graph{
      .name = in.name(), .parameters = loadIds<ValueId>(in.parameters()), .results = loadIds<ValueId>(in.results())};
  for (const saved::Value& value : in.values()) graph.values.push_back({load(value.type()), value.name()});
  for (const saved::Op& op : in.ops()) graph.ops.push_back(load(op));
  return graph;
}

}  // namespace

std::string serialize(const Program& program) {
  saved::Program out;
  out.set_format(std::string(formatName));
  out.set_version(formatVersion);
  out.set_replicas(program.replicas);
  for (const Graph& graph : program.graphs) save(graph, out.add_graphs());
  for (const Variable& variable : program.variables) {
    saved::Variable* const entry = saveNamed(variable, out.add_variables());
    save(variable.initial, entry->mutable_initial());
    save(variable.location, entry->mutable_location());
  }
  for (const Stream& stream : program.streams) {
    saved::Stream* const entry = saveNamed(stream, out.add_streams());
    entry->set_to_host(stream.direction == Direction::ToHost);
    entry->set_prefetch_depth(stream.prefetchDepth);
  }
  for (const RemoteBuffer& buffer : program.remoteBuffers) {
    saveNamed(buffer, out.add_remote_buffers())->set_entries(buffer.entries);
  }
  for (const auto& [name, graph] : program.entries) {
    saved::Entry* const entry = out.add_entries();
    entry->set_name(name);
    entry->set_graph(graph.index);
  }
  if (out.ByteSizeLong() > maxMessageBytes) throw Error("a program of over 2 GiB cannot be saved");
  return out.SerializeAsString();
}

Program deserializeProgram(std::string_view bytes, std::shared_ptr<const OpTable> operators) {
  saved::Program in;
  if (bytes.size() > maxMessageBytes || !in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      in.format() != formatName) {
    throw Error("this is not a saved Tilestep program, or it is cut short");
  }
  if (in.version() > formatVersion) {
    throw Error("this program has format version {}, and this Tilestep reads up to {}; upgrade it", in.version(),
                formatVersion);
  }
  Program program{.replicas = in.replicas(), .operators = std::move(operators)};
  for (const saved::Graph& graph : in.graphs()) program.graphs.push_back(load(graph));
  for (const saved::Variable& variable : in.variables()) {
    program.add(Variable{variable.name(), load(variable.type()), load(variable.initial()), load(variable.location())});
  }
  for (const saved::Stream& stream : in.streams()) {
    const Direction direction = stream.to_host() ? Direction::ToHost : Direction::ToDevice;
    program.add(Stream{stream.name(), load(stream.type()), direction, stream.prefetch_depth()});
  }
  for (const saved::RemoteBuffer& buffer : in.remote_buffers()) {
    program.add(RemoteBuffer{buffer.name(), load(buffer.type()), buffer.entries()});
  }
  for (const saved::Entry& entry : in.entries()) program.entries[entry.name()] = {entry.graph()};
  verify(program);
  return program;
}

}  // namespace tilestep
