#include "ir/core/annotations.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep {
namespace {

constexpr const char* partialsName = "partials";
constexpr const char* memoryProportionName = "memory_proportion";
constexpr const char* retentionName = "__recompute_output_in_backward_pass";
constexpr const char* executionPhaseName = "__execution_phase";
constexpr const char* locationName = "__output_tensor_location";
constexpr const char* serializationName = "serialization";
constexpr const char* batchSliceName = "__batch_serialized_phase";

/// Whether there is one number for each limit, from 0 up to that limit.
bool areWithin(const Ints& numbers, const Ints& limits) {
  return std::ranges::equal(numbers, limits,
                            [](std::int64_t each, std::int64_t most) { return each >= 0 && each <= most; });
}

Serialization serializationOf(const Ints& numbers) {
  if (!areWithin(numbers, {2, maxElements, 1})) {
    throw Error("{} is {}, but must be an axis, a number of parts and a flag", serializationName, toString(numbers));
  }
  return {static_cast<Serialization::Axis>(numbers[0]), numbers[1], numbers[2] != 0};
}

std::optional<Retention> retentionOf(std::int64_t number) {
  constexpr std::int64_t undefined = 0, recomputed = 3;  // PopART gives the last to the repeats that it makes.
  if (number < undefined || number > recomputed) {
    throw Error("{} is {}, which is no RecomputeType", retentionName, number);
  }
  if (number == undefined) return std::nullopt;
  return number == recomputed ? Retention::Checkpoint : static_cast<Retention>(number);
}

}  // namespace

TensorLocation TensorLocation::fromInts(const Ints& numbers) {
  if (!areWithin(numbers, {1, 1, 1, 1, 3, maxElements})) {
    throw Error(
        "{} is no tensor location, which has a storage, two tile sets, a sharding, and a kind and size of group",
        toString(numbers));
  }
  return {numbers[0] != 0, static_cast<TileSet>(numbers[1]), static_cast<TileSet>(numbers[2]),
          numbers[3] != 0, static_cast<Domain>(numbers[4]),  numbers[5]};
}

Ints TensorLocation::toInts() const {
  const auto number = [](auto field) { return static_cast<std::int64_t>(field); };
  return {number(isOffChip), number(loadTileSet), number(storageTileSet),
          number(isSharded), number(domain),      domainSize};
}

Annotations Annotations::over(const Annotations& weaker) const {
  const auto either = [](const auto& first, const auto& second) { return first ? first : second; };
  return {either(partials, weaker.partials),    either(memoryProportion, weaker.memoryProportion),
          either(retention, weaker.retention),  either(executionPhase, weaker.executionPhase),
          either(location, weaker.location),    either(serialization, weaker.serialization),
          either(batchSlice, weaker.batchSlice)};
}

bool Annotations::set(std::string_view name, const Attribute& value) {
  const Attributes given{{std::string(name), value}};
  if (name == partialsName) {
    partials = parsePartials(given.text(name));
  } else if (name == memoryProportionName) {
    memoryProportion = given.real(name);
  } else if (name == retentionName) {
    retention = retentionOf(given.integer(name));
  } else if (name == executionPhaseName) {
    executionPhase = given.integer(name);
  } else if (name == locationName) {
    location = TensorLocation::fromInts(given.ints(name));
  } else if (name == serializationName) {
    serialization = serializationOf(given.ints(name));
  } else if (name == batchSliceName) {
    batchSlice = given.integer(name);
  } else {
    return false;
  }
  return true;
}

Attributes Annotations::named() const {
  Attributes all;
  if (partials) all.set(partialsName, std::string(nameOf(*partials)));
  if (memoryProportion) all.set(memoryProportionName, *memoryProportion);
  if (retention) all.set(retentionName, static_cast<std::int64_t>(*retention));
  if (executionPhase) all.set(executionPhaseName, *executionPhase);
  if (location) all.set(locationName, location->toInts());
  if (serialization) {
    const auto& [axis, parts, keepsPrecision] = *serialization;
    all.set(serializationName, Ints{static_cast<std::int64_t>(axis), parts, keepsPrecision ? 1 : 0});
  }
  if (batchSlice) all.set(batchSliceName, *batchSlice);
  return all;
}

}  // namespace tilestep
