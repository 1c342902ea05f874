#pragma once

#include "ir/core/composite.h"
#include "ir/core/emit.h"

namespace tilestep::ops::graphcore {

/// Each is defined in the file of its name.
void addArithmetic(OpTable& table);
void addCollectives(OpTable& table);
void addIndexing(OpTable& table);
void addLayers(OpTable& table);
void addLosses(OpTable& table);
void addMovement(OpTable& table);
void addNormalization(OpTable& table);
void addSplines(OpTable& table);

/// Adds "ai.graphcore::`name`".
void define(OpTable& table, const char* name, std::vector<std::string> attributes, Composite::Expansion expand,
            Composite::Gradient gradient = {});

/// The same, for an operator with one result.
void defineOne(OpTable& table, const char* name, std::vector<std::string> attributes,
               Value (*expand)(const CompositeCall&), Composite::Gradient gradient = {});

/// Throws unless `x`, which the message calls `what`, has that rank, or that shape.
void requireRank(Value x, std::int64_t rank, const char* what);
void requireShape(Value x, const Shape& shape, const char* what);

/// An integer operand as int32. Throws for any other type.
Value asIndices(Value x, const char* what);

/// 0, 1, ..., count - 1 as int32.
Value positions(Builder& builder, std::int64_t count);

/// `x` with one more axis, of size 1, at the end.
Value withUnitAxis(Value x);

/// The sizes of the axes from `begin` up to `end`.
Shape sizesOf(Value x, std::int64_t begin, std::int64_t end);

}  // namespace tilestep::ops::graphcore
