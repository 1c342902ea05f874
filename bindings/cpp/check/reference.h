#pragma once

#include <map>
#include <string>

#include "ir/core/program.h"

namespace tilestep {

/// A program as the referee runs it: of primitives, and with what the user calls each of its probed values.
class Reference {
 public:
  struct Landmark {
    std::string value;  ///< Empty for one that users never saw.
    std::string op;
    TensorType type;
  };

  /// `marked` has been through passes::markProbes, and may hold composites.
  explicit Reference(Program marked);

  const Program& program() const { return program_; }
  const Landmark& operator[](ProbeId probe) const { return landmarks_.at(probe); }
  /// The float type that the program rounds most in.
  DType coarsest() const { return coarsest_; }
  /// Whether it rounds to integers, or to floats of a byte.
  bool quantises() const { return quantises_; }

 private:
  Program program_;
  std::map<ProbeId, Landmark> landmarks_;
  DType coarsest_ = DType::Float64;
  bool quantises_ = false;
};

}  // namespace tilestep
