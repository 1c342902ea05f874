#include "ir/onnx/annotations.h"

#include <algorithm>
#include <map>

#include "ir/base/error.h"
#include "ir/onnx/protos.h"

namespace tilestep::onnx {
namespace {

using enum Treatment;

std::int64_t countIn(const Attributes& given, std::string_view name) {
  const std::int64_t number = given.integer(name);
  if (number < 0) throw Error("{} is {}, but counts from 0", name, number);
  return number;
}

void readAsItIs(OpContext& context, const Attributes& given, const std::string& name) {
  context.annotations.set(name, given.entries().at(name));
}

void readPartials(OpContext& context, const Attributes& given, const std::string& name) {
  std::string type = given.text(name);
  std::ranges::transform(type, type.begin(), [](unsigned char letter) { return std::tolower(letter); });
  context.annotations.partials = parsePartials(type);
}

bool isSerialized(const NodeProto& node, const AttributeProto& /*attribute*/) {
  return std::ranges::any_of(node.attribute(), [](const AttributeProto& mode) {
    return mode.name() == "__serialize_matmul_mode" && mode.s() != "none";
  });
}

Serialization& serializationOf(OpContext& context) {
  std::optional<Serialization>& how = context.annotations.serialization;
  return how ? *how : how.emplace();
}

void readSerializedAxis(OpContext& context, const Attributes& given, const std::string& name) {
  serializationOf(context).axis = static_cast<Serialization::Axis>(
      positionOfChoice(name, given.text(name), {"input_channels", "reducing_dim", "output_channels"}));
}

struct Row {
  KnownAnnotation known;
  void (*read)(OpContext& context, const Attributes& given, const std::string& name) = nullptr;
  /// Whether this use asks for anything, and so is obeyed, refused or warned of. Null if every use does.
  bool (*asks)(const NodeProto& node, const AttributeProto& attribute) = nullptr;

  bool treats(Treatment treatment, const NodeProto& node, const AttributeProto& attribute) const {
    return known.treatment == treatment && (asks == nullptr || asks(node, attribute));
  }
};

const std::vector<Row>& rows() {
  constexpr const char* reused = "Tile memory is reused wherever a value is dead.";
  static const std::vector<Row> all{
      {{"__ipu_number", "virtualGraph", Obeyed},
       [](auto& context, auto& given, auto& name) { context.ipu = countIn(given, name); }},
      {{"__pipeline_stage", "pipelineStage", Obeyed},
       [](auto& context, auto& given, auto& name) { context.stage = countIn(given, name); }},
      {{"__recompute_output_in_backward_pass", "recomputeOutput", Obeyed}, readAsItIs},
      {{"__partials_type", "setPartialsType", Obeyed}, readPartials},
      {{"__available_memory", "setAvailableMemoryProportion", Obeyed, "For products and convolutions."},
       [](auto& context, auto& given, auto& name) { context.annotations.memoryProportion = given.real(name); }},
      {{"__exclude_patterns", "excludePatterns", Obeyed, "SoftmaxGradDirect is off if any node excludes it."}},
      {{"__collectiveCommGroup", "commGroup", Obeyed, "For collectives."}},
      {{"__commGroup", "", Meaningless, "Models that Tilestep 0.1 saved have it, beside each collective's own group."}},
      {{"__execution_phase", "executionPhase", Obeyed, "Under VirtualGraphMode.ExecutionPhases."}, readAsItIs},
      {{"__output_tensor_location", "outputTensorLocation", Obeyed}, readAsItIs},
      {{"__serialize_matmul_mode", "setSerializeMatMul", Obeyed}, readSerializedAxis, isSerialized},
      {{"__serialize_matmul_factor", "setSerializeMatMul", Obeyed},
       [](auto& context, auto& given, auto& name) { serializationOf(context).parts = countIn(given, name); },
       isSerialized},
      {{"__serialize_matmul_precision", "setSerializeMatMul", Obeyed},
       [](auto& context, auto& given, auto& name) { serializationOf(context).keepsPrecision = given.flag(name); },
       isSerialized},
      {{"__source_file", "", Obeyed, "Shown in errors and profiles."},
       [](auto& context, auto& given, auto& name) { context.origin.file = given.text(name); }},
      {{"__source_line", "", Obeyed, "Shown in errors and profiles."},
       [](auto& context, auto& given, auto& name) { context.origin.line = given.integer(name); }},

      {{"__batch_serialized_phase", "", NotModelled, "Only batchSerializationSettings cuts a micro-batch."}},
      {{"__schedule_priority", "schedulePriority", NotModelled, "Ops run in the model's order."}},

      {{"__inplace_op_names", "setInplacePreferences", Meaningless, reused}},
      {{"__inplace_op_priorities", "setInplacePreferences", Meaningless, reused}},
      {{"__outline", "outlineAttributes", Meaningless, "It steers PopART's search for repeated ops."}},
      {{"__enable_conv_dithering", "setEnableConvDithering", Meaningless, "Tilestep's planner chooses the tiles."}},
  };
  return all;
}

const Row* findRow(const std::string& name) {
  const auto found = std::ranges::find(rows(), name, [](const Row& row) -> auto& { return row.known.name; });
  return found == rows().end() ? nullptr : &*found;
}

void collectWarnings(const google::protobuf::RepeatedPtrField<NodeProto>& nodes,
                     std::map<std::string, std::string>& warnings) {
  for (const NodeProto& node : nodes) {
    for (const AttributeProto& attribute : node.attribute()) {
      collectWarnings(attribute.g().node(), warnings);
      const Row* const row = findRow(attribute.name());
      if (row == nullptr || !row->treats(NotModelled, node, attribute) || warnings.contains(attribute.name())) continue;
      const auto& [name, method, treatment, note] = row->known;
      const std::string& user = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      warnings[name] = fmt::format("{}{}, first at '{}', is not modelled, so memory and cycles leave it out. {}", name,
                                   method.empty() ? "" : " (" + method + ")", user, note);
    }
  }
}

}  // namespace

std::vector<KnownAnnotation> knownAnnotations() {
  std::vector<KnownAnnotation> known;
  for (const Row& row : rows()) known.push_back(row.known);
  return known;
}

std::vector<std::string> annotationWarnings(const Model& model) {
  std::map<std::string, std::string> byName;
  collectWarnings(model.proto().graph().node(), byName);
  for (const FunctionProto& function : model.proto().functions()) collectWarnings(function.node(), byName);
  std::vector<std::string> warnings;
  for (const auto& [name, warning] : byName) warnings.push_back(warning);
  return warnings;
}

void annotate(OpContext& context, const NodeProto& node, const AttributeProto& annotation, const Attribute& value) {
  const std::string& name = annotation.name();
  const Row* const row = findRow(name);
  if (row == nullptr) {
    std::vector<std::string> names;
    for (const Row& other : rows()) names.push_back(other.known.name);
    throw Error("the annotation '{}' is unknown, so remove it{}", name, didYouMean(name, names));
  }
  if (row->treats(Refused, node, annotation)) {
    throw Error("the annotation '{}' is not supported. {}", name, row->known.note);
  }
  if (row->read != nullptr && row->treats(Obeyed, node, annotation)) row->read(context, {{name, value}}, name);
}

}  // namespace tilestep::onnx
