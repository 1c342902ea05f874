#include "bindings/cpp/executable.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/cpp/compile.h"
#include "bindings/cpp/host_arrays.h"
#include "bindings/cpp/option_table.h"
#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/signals.h"
#include "emu/lower/lower.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

/// Arrays cross as their bytes, because ml_dtypes' have no buffer protocol.
template <class Byte>
using Arrays = std::map<StreamId, nb::ndarray<Byte, nb::numpy, nb::ndim<1>, nb::c_contig>>;
using Callbacks = std::map<StreamId, nb::callable>;

void bindTarget(nb::module_& module) {
  nb::class_<emu::Target>(module, "Target")
      .def(
          "__init__", [](emu::Target* self, const std::string& name) { new (self) emu::Target(emu::loadTarget(name)); },
          "name_or_path"_a)
      .def(
          "set",
          [](emu::Target& self, std::string_view key, std::string_view value) {
            emu::setKey(self, key, value);
            emu::checkChoices(self);
          },
          "key"_a, "value"_a)
      .def("to_toml", nb::overload_cast<const emu::Target&>(&emu::toToml))
      .def_ro("name", &emu::Target::name)
      .def_ro("clock_hz", &emu::Target::clockHz)
      .def_prop_ro("tile_count", [](const emu::Target& self) { return self.tile.count; })
      .def_prop_ro("tile_memory_bytes", [](const emu::Target& self) { return self.tile.memoryBytes.count(); })
      .def_prop_ro("host_bytes_per_second", [](const emu::Target& self) { return self.hostLink.bytesPerSecond; });
  module.def("preset_names", &emu::presetNames);
  module.def("preset_text", &emu::presetText, "name"_a);
  module.def("target_keys", &emu::targetKeys);
}

/// The settings that a PopART or PopXL program chose. It has its own ways to say what the others would.
std::map<std::string, std::string> chosenSettings(const RunOptions& options) {
  std::map<std::string, std::string> settings = settingsOf(options);
  for (const auto& [name, value] : settingsOf({})) {
    if (settings[name] == value) settings.erase(name);
  }
  return settings;
}

void construct(Executable* self, Program program, const RunOptions& options, const emu::Target& target,
               const std::string& profileFolder, std::int64_t profileRuns, std::optional<Program> reference,
               std::map<std::string, std::string> notes) {
  notes.merge(chosenSettings(options));
  const ExecutionOptions execution{.run = options,
                                   .target = target,
                                   .profile = traces::WriterOptions{profileFolder, profileRuns},
                                   .profilesCompilation = true,
                                   .notes = std::move(notes)};
  const OpenToSignals interruptible;
  const GilRelease release;
  passes::Step step = compile({.program = std::move(program), .reference = std::move(reference)}, options);
  new (self) Executable(std::move(step.program), execution, std::move(step.reference));
}

void run(Executable& self, const std::string& entry, const std::string& name, const Arrays<const std::uint8_t>& sources,
         const Arrays<std::uint8_t>& destinations, const Callbacks& loads, const Callbacks& stores) {
  HostArrays arrays(self.program());
  for (const auto& [stream, array] : sources) arrays.feed(stream, std::as_bytes(std::span(array.data(), array.size())));
  for (const auto& [stream, array] : destinations) {
    arrays.collect(stream, std::as_writable_bytes(std::span(array.data(), array.size())));
  }

  RunHooks callbacks{.progress = checkingSignals()};
  callbacks.load = [&](StreamId stream, std::int64_t replica) {
    if (!loads.contains(stream)) throw Error("no data was given for the input '{}'", self.program()[stream].name);
    return withGil([&] { return tensorFromPython(loads.at(stream)(replica)); });
  };
  callbacks.store = [&](StreamId stream, std::int64_t replica, const Tensor& value) {
    if (stores.contains(stream)) withGil([&] { stores.at(stream)(replica, value); });
  };
  const OpenToSignals whileItWaits;
  const GilRelease release;
  self.runNamed(entry, arrays.hooks(callbacks), name);
}

/// The array is copied here, since a caster would report a lack of memory as an argument of the wrong type.
void write(Executable& self, VariableId variable, std::int64_t replica, nb::handle array) {
  const Tensor value = tensorFromPython(array);
  const GilRelease release;
  self.write(variable, replica, value);
}

}  // namespace

void bindExecutable(nb::module_& module) {
  bindTarget(module);
  nb::class_<Executable>(module, "Executable")
      .def("__init__", &construct, "program"_a, "options"_a, nb::kw_only(), "target"_a, "profile_folder"_a,
           "profile_runs"_a, "reference"_a.none(), "notes"_a)
      .def_prop_ro("replicas", [](const Executable& self) { return self.program().replicas; })
      .def(
          "describe_stream",
          [](const Executable& self, StreamId stream) {
            return std::pair{self.program()[stream].name, self.program()[stream].type.dtype};
          },
          "stream"_a)
      .def("check_fits", &Executable::checkFits)
      .def("tolerate_overflow",
           [](Executable& self) {
             if (self.emulator() != nullptr) self.emulator()->tolerateOverflow();
           })
      .def("run", &run, "entry"_a, "name"_a, "sources"_a, "destinations"_a, "loads"_a, "stores"_a)
      .def("seed_rounding", &Executable::seedRounding, "seed"_a, WithoutGil())
      .def("read_variable", nb::overload_cast<VariableId, std::int64_t>(&Executable::read), "variable"_a, "replica"_a,
           WithoutGil())
      .def("holds", &Executable::holds, "variable"_a)
      .def("write_variable", &write, "variable"_a, "replica"_a, "value"_a)
      .def("summary", &Executable::summary, WithoutGil())
      .def("profile", &Executable::profile, WithoutGil());
}

}  // namespace tilestep::python
