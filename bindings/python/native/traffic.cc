#include "bindings/cpp/traffic.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include "bindings/cpp/session_options.h"
#include "bindings/python/native/areas.h"
#include "bindings/python/native/gil.h"
#include "bindings/python/native/signals.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

using Column = nb::ndarray<const std::int64_t, nb::numpy, nb::ndim<1>, nb::c_contig>;

std::span<const std::int64_t> spanOf(const Column& column) { return {column.data(), column.size()}; }

ExecutionOptions alwaysProfiled(const SessionOptions& options, const std::string& name) {
  ExecutionOptions execution = executionOptionsOf(options, name, {});
  if (!execution.profile) execution.profile.emplace();
  return execution;
}

}  // namespace

void bindTraffic(nb::module_& module) {
  module.attr("most_ipus_per_replica") = emu::maxIpusPerReplica;
  module.def(
      "time_collective",
      [](const std::string& kind, std::int64_t bytes, const SessionOptions& options) {
        const OpenToSignals interruptible;
        const GilRelease unlocked;
        return timeCollective(parseOpKind(kind), bytes, alwaysProfiled(options, kind));
      },
      "kind"_a, "bytes"_a, "options"_a);
  module.def(
      "time_messages",
      [](const std::string& name, const Column& senders, const Column& bytes, const Column& listenerCounts,
         const Column& listeners, const SessionOptions& options) {
        const OpenToSignals interruptible;
        const GilRelease unlocked;
        return timeMessages({name, spanOf(senders), spanOf(bytes), spanOf(listenerCounts), spanOf(listeners)},
                            alwaysProfiled(options, name));
      },
      "name"_a, "senders"_a, "bytes"_a, "listener_counts"_a, "listeners"_a, "options"_a);
}

}  // namespace tilestep::python
