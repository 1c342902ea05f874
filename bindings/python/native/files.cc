#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cerrno>

#include "bindings/cpp/destinations.h"
#include "bindings/python/native/areas.h"
#include "bindings/python/native/gil.h"
#include "traces/pending_file.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

using traces::PendingFile;
using Path = std::filesystem::path;

template <class Work>
void raisingOsError(const Work& work) {
  try {
    const GilRelease unlocked;
    work();
  } catch (const traces::WriteError& error) {
    errno = error.errorNumber;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
}

}  // namespace

void bindFiles(nb::module_& module) {
  nb::class_<PendingFile>(module, "PendingFile")
      .def(
          "__init__",
          [](PendingFile* self, const Path& path, bool followsLink) {
            const auto link = followsLink ? PendingFile::Link::Followed : PendingFile::Link::Replaced;
            raisingOsError([&] { new (self) PendingFile(path, link); });
          },
          "path"_a, "follows_link"_a)
      .def_prop_ro("temporary_path", &PendingFile::temporaryPath)
      .def("publish", [](PendingFile& self) { raisingOsError([&] { self.publish(); }); })
      .def("discard", &PendingFile::discard);
  module.def("check_destinations", checkDestinations, "written"_a, "read"_a);
}

}  // namespace tilestep::python
