#pragma once

#include "ir/core/composite.h"

namespace tilestep::ops::onnx {

/// Each adds the operators of the file of that name.
void addActivations(OpTable& table);
void addAttention(OpTable& table);
void addCasts(OpTable& table);
void addConvolutions(OpTable& table);
void addDataDependent(OpTable& table);
void addElementwise(OpTable& table);
void addExperts(OpTable& table);
void addGated(OpTable& table);
void addGenerators(OpTable& table);
void addGguf(OpTable& table);
void addIndexing(OpTable& table);
void addLinearAlgebra(OpTable& table);
void addLosses(OpTable& table);
void addMovement(OpTable& table);
void addNormalization(OpTable& table);
void addPacking(OpTable& table);
void addPooling(OpTable& table);
void addQuantization(OpTable& table);
void addRandom(OpTable& table);
void addRecurrent(OpTable& table);
void addReductions(OpTable& table);
void addResize(OpTable& table);
void addSampling(OpTable& table);
void addSignal(OpTable& table);

/// Converts as Cast does: values beyond a float8 type become its largest one if `saturate` is set.
Value cast(Value x, DType dtype, bool saturate);

/// The operand at which a node takes a seed, if it may draw random numbers and has none yet.
std::optional<std::size_t> missingSeed(std::string_view name, std::int64_t version, const Attributes& attributes,
                                       const Values& operands, bool training);

/// For an operator such as NonZero, the operands whose contents decide how large its results are. Otherwise none.
std::span<const Value> sizingOperands(std::string_view name, std::span<const Value> operands);

}  // namespace tilestep::ops::onnx
