#pragma once

// How a Print op writes its tensor. Its attributes are `title`, and those of PopART's printtensor.

#include <string>

#include "ir/core/attributes.h"

namespace tilestep {

/// Throws for a setting that is out of range.
void checkPrintFormat(const Attributes& format);

/// The title, and then the values in nested brackets. It ends in a line break.
std::string printed(const Attributes& format, const Tensor& value);

}  // namespace tilestep
