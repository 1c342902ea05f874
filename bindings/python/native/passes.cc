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
#include "ir/passes/parallel/placement.h"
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
  nb::enum_<UpdateSchedule>(module, "UpdateSchedule")
      .value("Scheduler", UpdateSchedule::AsListed)
      .value("Serial", UpdateSchedule::Serial)
      .value("OverlapCycleOptimized", UpdateSchedule::OverlapCycles)
      .value("OverlapMemoryOptimized", UpdateSchedule::OverlapMemory);
  nb::enum_<PhaseSchedule>(module, "PhaseSchedule")
      .value("Interleaving", PhaseSchedule::Interleaving)
      .value("Batch", PhaseSchedule::Batch)
      .value("BatchClusteredIO", PhaseSchedule::BatchClusteredIo);
  nb::enum_<AutomaticLossScaling::Tracking>(module, "Tracking")
      .value("AllNonViewChangingGradientTensors", AutomaticLossScaling::Tracking::All)
      .value("ConvAndMatmulGradients", AutomaticLossScaling::Tracking::Products)
      .value("GradientsOfUserSpecifiedTensors", AutomaticLossScaling::Tracking::Named);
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

  bindRecord<AutomaticLossScaling>(module, "AutomaticLossScaling")
      .def_rw("tracking", &AutomaticLossScaling::tracking)
      .def_rw("tracked", &AutomaticLossScaling::tracked)
      .def_rw("bin_edge", &AutomaticLossScaling::binEdge)
      .def_rw("threshold", &AutomaticLossScaling::threshold)
      .def_rw("period", &AutomaticLossScaling::period);
  bindRecord<Training>(module, "Training")
      .def_rw("loss", &Training::loss)
      .def_rw("optimizer", &Training::optimizer)
      .def_rw("accumulate", &Training::accumulate)
      .def_rw("reduction", &Training::reduction)
      .def_rw("recomputation", &Training::recomputation)
      .def_rw("fuse_softmax_nll", &Training::fuseSoftmaxNll)
      .def_rw("forward_only_entry", &Training::forwardOnlyEntry)
      .def_rw("has_wide_loss_scale", &Training::hasWideLossScale)
      .def_rw("automatic_loss_scaling", &Training::automaticLossScaling, nb::for_setter(nb::arg("settings").none()))
      .def_rw("delays_updates", &Training::delaysUpdates)
      .def_rw("splits_gradient_sums", &Training::splitsGradientSums)
      .def_rw("merged_update_bytes", &Training::mergedUpdateBytes, nb::for_setter(nb::arg("bytes").none()))
      .def_rw("update_schedule", &Training::updateSchedule)
      .def_rw("unscheduled_ipus", &Training::unscheduledIpus);
}

void bindMemoryOptions(nb::module_& module) {
  nb::class_<TensorLocation>(module, "TensorLocation").def("__init__", [](TensorLocation* self, const Ints& numbers) {
    new (self) TensorLocation(TensorLocation::fromInts(numbers));
  });
  bindRecord<LocationSettings>(module, "LocationSettings")
      .def_rw("location", &LocationSettings::location)
      .def_rw("fewest_off_chip", &LocationSettings::fewestOffChip)
      .def_rw("fewest_sharded", &LocationSettings::fewestSharded)
      .def_rw("preloads", &LocationSettings::preloads);
  bindRecord<Locations>(module, "Locations")
      .def_rw("activations", &Locations::activations)
      .def_rw("weights", &Locations::weights)
      .def_rw("optimizer_state", &Locations::optimizerState)
      .def_rw("accumulators", &Locations::accumulators)
      .def_rw("overrides", &Locations::overrides, nb::rv_policy::copy)
      .def_rw("has_io_tiles", &Locations::hasIoTiles);
  bindRecord<ExecutionPhases>(module, "ExecutionPhases")
      .def_rw("count", &ExecutionPhases::count)
      .def_rw("schedule", &ExecutionPhases::schedule);
  bindRecord<BatchSerialization>(module, "BatchSerialization")
      .def_rw("factor", &BatchSerialization::factor)
      .def_rw("joins_at_ipus", &BatchSerialization::joinsAtIpus)
      .def_rw("joins_at_phases", &BatchSerialization::joinsAtPhases)
      .def_rw("joins_at_stages", &BatchSerialization::joinsAtStages)
      .def_rw("moves_slices", &BatchSerialization::movesSlices)
      .def_rw("overlaps", &BatchSerialization::overlaps);
  bindRecord<CollectiveMerging>(module, "CollectiveMerging")
      .def_rw("reorders", &CollectiveMerging::reorders)
      .def_rw("all_reduces", &CollectiveMerging::allReduces)
      .def_rw("reduce_scatters", &CollectiveMerging::reduceScatters)
      .def_rw("all_gathers", &CollectiveMerging::allGathers);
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

  using Groups = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;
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
      .def_prop_rw(
          "weight_groups",
          [](const StepOptions& options) {
            Groups groups;
            for (const auto& [name, group] : options.weightGroups) groups[name] = {group.size, group.stride};
            return groups;
          },
          [](StepOptions& options, const Groups& groups) {
            options.weightGroups.clear();
            for (const auto& [name, group] : groups) options.weightGroups[name] = {group.first, group.second};
          })
      .def_rw("locations", &StepOptions::locations)
      .def_rw("phases", &StepOptions::phases)
      .def_rw("batch_serialization", &StepOptions::batchSerialization)
      .def_rw("collectives", &StepOptions::collectives)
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
      .def_ro("warnings", &Step::warnings)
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
  bindMemoryOptions(module);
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
