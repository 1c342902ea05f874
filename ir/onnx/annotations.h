#pragma once

#include <string>
#include <vector>

#include "ir/onnx/model.h"

namespace tilestep::onnx {

/// What becomes of a setting. One that is not modelled leaves the values right, and warns on the emulator.
enum class Treatment : std::uint8_t { Obeyed, Refused, NotModelled, Meaningless };

/// A node attribute with which PopART says where and how an op runs, not what it computes.
struct KnownAnnotation {
  std::string name;
  std::string method;  ///< Of PopART's Builder, if one sets it.
  Treatment treatment;
  std::string note;  ///< For the manual, and for the error or the warning.
};

/// These are the annotations' rows in docs/popart-options.md. The importer refuses all others.
std::vector<KnownAnnotation> knownAnnotations();

/// One for each annotation that the model uses and the emulator does not model.
std::vector<std::string> annotationWarnings(const Model& model);

}  // namespace tilestep::onnx
