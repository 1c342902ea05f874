#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/signals.h"
#include "interp/interpreter.h"
#include "ir/onnx/annotations.h"
#include "ir/onnx/external_data.h"
#include "ir/onnx/import.h"
#include "ir/ops/onnx/standard.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

using onnx::Declaration;
using onnx::ImportedModel;
using onnx::Model;

using DTypeAndShape = std::pair<DType, Shape>;

void bindModel(nb::module_& module) {
  nb::class_<Declaration>(module, "OnnxDeclaration")
      .def_ro("name", &Declaration::name)
      .def_prop_ro("dtype", [](const Declaration& declaration) { return declaration.dtype; })
      .def_ro("shape", &Declaration::shape);

  nb::class_<Model>(module, "OnnxModel")
      .def_static("load", &Model::load, "path"_a, WithoutGil())
      .def_static(
          "parse",
          [](const nb::bytes& bytes, std::string name, std::optional<std::string> folder) {
            return Model::parse({bytes.c_str(), bytes.size()}, std::move(name), std::move(folder));
          },
          "bytes"_a, "name"_a = "the model", "folder"_a = nb::none())
      .def("check_supported", onnx::checkSupported)
      .def("annotation_warnings", onnx::annotationWarnings)
      .def_prop_ro("name", &Model::name)
      .def_prop_ro("files", onnx::filesOf)
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("optional_inputs", &Model::optionalInputs)
      .def_prop_ro("outputs", &Model::outputs);
  module.def("external_file", nb::overload_cast<const std::string&, const std::filesystem::path&>(onnx::externalFile),
             "location"_a, "model_file"_a);
}

void bindAnnotations(nb::module_& module) {
  nb::enum_<onnx::Treatment>(module, "Treatment")
      .value("Obeyed", onnx::Treatment::Obeyed)
      .value("Refused", onnx::Treatment::Refused)
      .value("NotModelled", onnx::Treatment::NotModelled)
      .value("Meaningless", onnx::Treatment::Meaningless);
  nb::class_<onnx::KnownAnnotation>(module, "KnownAnnotation")
      .def_ro("name", &onnx::KnownAnnotation::name)
      .def_ro("method", &onnx::KnownAnnotation::method)
      .def_ro("treatment", &onnx::KnownAnnotation::treatment)
      .def_ro("note", &onnx::KnownAnnotation::note);
  onnx::knownAnnotations();  // This builds their table before anyone can fork.
  module.def("known_annotations", onnx::knownAnnotations);
}

std::vector<DTypeAndShape> outputTypesOf(const ImportedModel& imported) {
  const Graph& forward = imported.program[imported.forward];
  std::vector<DTypeAndShape> types;
  for (const TensorType& type : forward.typesOf(forward.results)) types.emplace_back(type.dtype, type.shape);
  return types;
}

void bindImport(nb::module_& module) {
  nb::class_<ImportedModel>(module, "ImportedModel")
      .def_ro("program", &ImportedModel::program)
      .def_prop_ro("forward", [](const ImportedModel& imported) { return imported.forward; })
      .def_ro("inputs", &ImportedModel::inputs)
      .def_ro("outputs", &ImportedModel::outputs)
      .def_ro("takes_seed", &ImportedModel::takesSeed)
      .def_ro("specialized_inputs", &ImportedModel::specializedInputs)
      .def_prop_ro("output_types", outputTypesOf);

  module.def(
      "import_onnx",
      [](const Model& model, std::map<std::string, std::int64_t> dimensions,
         const std::map<std::string, DTypeAndShape>& inputTypes, std::map<std::string, Tensor> inputValues,
         bool initializersAsVariables, bool narrowIntegers, bool asPopart, bool training, bool seedAsParameter,
         std::int64_t replicas) {
        onnx::ImportOptions options{.dimensions = std::move(dimensions),
                                    .inputValues = std::move(inputValues),
                                    .initializersAsVariables = initializersAsVariables,
                                    .narrowIntegers = narrowIntegers,
                                    .asPopart = asPopart,
                                    .training = training,
                                    .seedAsParameter = seedAsParameter,
                                    .replicas = replicas,
                                    .evaluator = interp::evaluate};
        for (const auto& [name, type] : inputTypes) options.inputTypes[name] = {type.first, type.second};
        return onnx::importModel(model, options);
      },
      "model"_a, nb::kw_only(), "dimensions"_a = nb::dict(), "input_types"_a = nb::dict(),
      "input_values"_a = nb::dict(), "initializers_as_variables"_a = false, "narrow_integers"_a = false,
      "as_popart"_a = false, "training"_a = false, "seed_as_parameter"_a = false, "replicas"_a = 1, LongCall());

  // This builds the tables of operators. A child forked while another thread built them would wait for ever.
  onnx::supportedOperators();
  module.def("supported_operators", onnx::supportedOperators);
  module.attr("newest_opset") = ops::newestOpset;
}

}  // namespace

void bindOnnx(nb::module_& module) {
  bindModel(module);
  bindAnnotations(module);
  bindImport(module);
}

}  // namespace tilestep::python
