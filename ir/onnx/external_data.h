#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/onnx/model.h"

namespace tilestep::onnx {

/// The file that a tensor of the model `modelFile` means by `location`. Throws if it is missing or out of bounds.
///
/// Symbolic links are followed, and may lead only to the model's folder or, if the model is a link itself, as it is in
/// a download cache, to the folder of its target.
std::filesystem::path externalFile(const std::string& location, const std::filesystem::path& modelFile);
std::filesystem::path externalFile(const std::string& location, const Model& model);

/// The model's own file, and then each that any of its tensors names, whether or not it can be read.
/// A model that was not read from a file has none.
std::vector<std::filesystem::path> filesOf(const Model& model);

/// The names of the int32 and int64 tensors whose files are absent. Such tensors are mostly indices.
std::vector<std::string> absentIndicesOf(const Model& model);

}  // namespace tilestep::onnx
