#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/cpp/compile.h"
#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/signals.h"
#include "ir/passes/placement.h"
#include "ir/passes/refusal.h"
#include "ir/passes/reserved_names.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

using namespace passes;

/// A record of options: any field can be given to the constructor by keyword.
template <class Record>
nb::class_<Record> bindRecord(nb::module_& module, const char* name) {
  return nb::class_<Record>(module, name).def("__init__", [](Record* self, const nb::kwargs& fields) {
    const nb::object record = nb::cast(Record{});
    for (const auto& [field, value] : fields) nb::setattr(record, field, value);
    new (self) Record(nb::cast<const Record&>(record));
  });
}

void bindEnums(nb::module_& module) {
  nb::enum_<ExchangeStrategy>(module, "ExchangeStrategy")
      .value("JustInTime", ExchangeStrategy::JustInTime)
      .value("OverlapInnerLoop", ExchangeStrategy::OverlapInnerLoop)
      .value("OverlapLoops", ExchangeStrategy::OverlapLoops);
  nb::enum_<AnchorType>(module, "AnchorType")
      .value("All", AnchorType::All)
      .value("EveryN", AnchorType::EveryN)
      .value("Final", AnchorType::Final)
      .value("Sum", AnchorType::Sum);
  nb::enum_<UpdateRule>(module, "UpdateRule")
      .value("Sgd", UpdateRule::Sgd)
      .value("Adam", UpdateRule::Adam)
      .value("AdaMax", UpdateRule::AdaMax)
      .value("Lamb", UpdateRule::Lamb)
      .value("AdaGrad", UpdateRule::AdaGrad)
      .value("RmsProp", UpdateRule::RmsProp)
      .value("CenteredRmsProp", UpdateRule::CenteredRmsProp)
      .value("AdaDelta", UpdateRule::AdaDelta);
  nb::enum_<GradientReduction>(module, "GradientReduction")
      .value("Sum", GradientReduction::Sum)
      .value("Mean", GradientReduction::Mean)
      .value("RunningMean", GradientReduction::RunningMean);
  nb::enum_<Recomputation>(module, "Recomputation")
      .value("Off", Recomputation::Off)
      .value("Standard", Recomputation::Standard)
      .value("NormOnly", Recomputation::NormOnly)
      .value("All", Recomputation::All)
      .value("Pipeline", Recomputation::Pipeline);
  nb::enum_<Sharding>(module, "Sharding")
      .value("Off", Sharding::Off)
      .value("Manual", Sharding::Manual)
      .value("Auto", Sharding::Auto)
      .value("Phases", Sharding::Phases);
  nb::enum_<Pipelining>(module, "Pipelining")
      .value("Off", Pipelining::Off)
      .value("Implicit", Pipelining::Implicit)
      .value("Explicit", Pipelining::Explicit);
}

void bindTraining(nb::module_& module) {
  nb::class_<HyperParameter>(module, "HyperParameter")
      .def(nb::init<double, bool>(), "value"_a = 0.0, "is_constant"_a = true)
      .def_rw("value", &HyperParameter::value)
      .def_rw("is_constant", &HyperParameter::isConstant);
  nb::class_<ClipGroup>(module, "ClipGroup")
      .def(nb::init<decltype(ClipGroup::weights), double>(), "weights"_a = nb::none(), "max_norm"_a = 1.0);

  bindRecord<Optimizer>(module, "Optimizer")
      .def_rw("rule", &Optimizer::rule)
      .def_rw("defaults", &Optimizer::defaults, nb::rv_policy::copy)
      .def_rw("specific", &Optimizer::specific, nb::rv_policy::copy)
      .def_rw("clipping", &Optimizer::clipping, nb::rv_policy::copy)
      .def_rw("bias_correction", &Optimizer::biasCorrection)
      .def_rw("l2_regularization", &Optimizer::l2Regularization)
      .def_rw("combined_velocity", &Optimizer::combinedVelocity)
      .def_rw("tensor_flow_variant", &Optimizer::tensorFlowVariant)
      .def_rw("accumulator_type", &Optimizer::accumulatorType, nb::for_setter(nb::arg("dtype").none()))
      .def_rw("state_types", &Optimizer::stateTypes)
      .def("get", &Optimizer::get, "name"_a, "weight"_a = "");

  using Groups = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;
  bindRecord<Training>(module, "Training")
      .def_rw("loss", &Training::loss)
      .def_rw("optimizer", &Training::optimizer)
      .def_rw("accumulate", &Training::accumulate)
      .def_rw("reduction", &Training::reduction)
      .def_rw("recomputation", &Training::recomputation)
      .def_rw("fuse_softmax_nll", &Training::fuseSoftmaxNll)
      .def_prop_rw(
          "weight_groups",
          [](const Training& training) {
            Groups groups;
            for (const auto& [name, group] : training.weightGroups) groups[name] = {group.size, group.stride};
            return groups;
          },
          [](Training& training, const Groups& groups) {
            training.weightGroups.clear();
            for (const auto& [name, group] : groups) training.weightGroups[name] = {group.first, group.second};
          })
      .def_rw("forward_only_entry", &Training::forwardOnlyEntry);
}

void bindOptions(nb::module_& module) {
  const HostExchange plain;
  nb::class_<HostExchange>(module, "HostExchange")
      .def(nb::init<TileSet, ExchangeStrategy, std::int64_t>(), "tile_set"_a = plain.tileSet,
           "strategy"_a = plain.strategy, "prefetch_depth"_a = plain.prefetchDepth);
  nb::class_<Anchor>(module, "Anchor")
      .def(nb::init<std::string, AnchorType, std::int64_t, HostExchange>(), "name"_a, "type"_a = AnchorType::All,
           "period"_a = 1, "exchange"_a.sig("...") = plain)
      .def_ro("name", &Anchor::name);

  bindRecord<StepOptions>(module, "StepOptions")
      .def_rw("batches", &StepOptions::batches)
      .def_rw("inner_batches", &StepOptions::innerBatches)
      .def_rw("replicas", &StepOptions::replicas)
      .def_rw("anchors", &StepOptions::anchors, nb::rv_policy::copy)
      .def_rw("inputs", &StepOptions::inputs, nb::rv_policy::copy)
      .def_rw("host_io", &StepOptions::hostIo)
      .def_rw("merge_transfers", &StepOptions::mergeTransfers)
      .def_rw("takes_seed", &StepOptions::takesSeed)
      .def_rw("sharding", &StepOptions::sharding)
      .def_rw("ipus", &StepOptions::ipus)
      .def_rw("cuts", &StepOptions::cuts)
      .def_rw("split_ratios", &StepOptions::splitRatios)
      .def_rw("tiles_per_ipu", &StepOptions::tilesPerIpu)
      .def_rw("pipelining", &StepOptions::pipelining)
      .def_rw("training", &StepOptions::training, nb::for_setter(nb::arg("training").none()))
      .def_rw("strict", &StepOptions::strict);
}

void bindStep(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("dtype", [](const Port& port) { return port.type.dtype; })
      .def_prop_ro("shape", [](const Port& port) { return port.type.shape; })
      .def_ro("stream", &Port::stream)
      .def_ro("variable", &Port::variable)
      .def_ro("transfers", &Port::transfers);
  nb::class_<HyperParameterVariable>(module, "HyperParameterVariable")
      .def_ro("name", &HyperParameterVariable::name)
      .def_ro("weight", &HyperParameterVariable::weight)
      .def_ro("variable", &HyperParameterVariable::variable);
  nb::class_<Step>(module, "Step", "An id that names nothing is -1.")
      .def_ro("program", &Step::program)
      .def_ro("reference", &Step::reference)
      .def_ro("inputs", &Step::inputs)
      .def_ro("anchors", &Step::anchors)
      .def_ro("optimizer_state", &Step::optimizerState)
      .def_ro("hyper_parameters", &Step::hyperParameters)
      .def_ro("seed", &Step::seed)
      .def_prop_ro("types",
                   [](const Step& step) {
                     std::map<std::string, std::pair<DType, Shape>> types;
                     for (const auto& [name, type] : step.types) types[name] = {type.dtype, type.shape};
                     return types;
                   })
      .def_ro("stages", &Step::stages)
      .def_ro("cuts", &Step::cuts)
      .def_ro("cut_limit", &Step::cutLimit);
}

/// Stops while the program still has its composites, which PopART lists and exports. An Executable does the rest.
Step buildStep(Program program, GraphId forward, StepOptions options) {
  return compile({std::move(program), forward, std::move(options)}, {}, {.last = "merge"});
}

/// Its arguments are the message; `kind` and `facts` are attributes.
void bindRefusal(nb::module_& module) {
  const nb::exception<Refusal> type(module, "Refusal", module.attr("Error"));
  const auto translate = [](const std::exception_ptr& thrown, void* exceptionType) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Refusal& refusal) {
      const nb::handle raised(static_cast<PyObject*>(exceptionType));
      const auto text = [](const std::string& bytes) {
        return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
      };
      nb::list facts;
      for (const std::string& fact : refusal.facts) facts.append(text(fact));
      const nb::object error = raised(text(refusal.what()));
      error.attr("kind") = refusal.kind;
      error.attr("facts") = facts;
      PyErr_SetObject(raised.ptr(), error.ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
}

}  // namespace

void bindPasses(nb::module_& module) {
  bindEnums(module);
  bindTraining(module);
  bindOptions(module);
  bindStep(module);
  bindRefusal(module);
  module.def("reserved_prefixes", reservedPrefixes);
  module.def("build_step", buildStep, "program"_a, "forward"_a, "options"_a, nb::call_guard<OpenToSignals>());
  const auto bindCheck = [&](const char* name, void (*check)(const Graph&, Sharding)) {
    module.def(
        name, [check](const Program& model, GraphId forward, Sharding sharding) { check(model[forward], sharding); },
        "program"_a, "forward"_a, "sharding"_a);
  };
  bindCheck("check_ipu_annotations", checkIpuAnnotations);
  bindCheck("check_stage_annotations", checkStageAnnotations);
}

}  // namespace tilestep::python
