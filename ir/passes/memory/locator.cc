#include "ir/passes/memory/locator.h"

#include <algorithm>
#include <array>

#include "ir/base/error.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

/// Empty for a weight.
std::string statePrefixOf(const std::string& name) {
  for (const std::string& each : {prefix::accumulator, prefix::velocity, prefix::firstState, prefix::secondState,
                                  prefix::thirdState, prefix::step, prefix::lossScaleFactor}) {
    if (name.starts_with(each)) return each;
  }
  return {};
}

TensorLocation withinThresholds(TensorLocation location, const LocationSettings& settings, std::int64_t elements) {
  if (location.isOffChip && elements < settings.fewestOffChip) return {};
  location.isSharded = location.isSharded && elements >= settings.fewestSharded;
  return location;
}

}  // namespace

bool subdivides(ReplicaGroups parts, ReplicaGroups whole) {
  return parts.stride % whole.stride == 0 && whole.size * whole.stride % (parts.size * parts.stride) == 0;
}

Whereabouts Locator::settled(const TensorLocation& location, const LocationSettings& settings) const {
  const auto available = [&](TileSet tiles) { return options_.locations.hasIoTiles ? tiles : TileSet::Compute; };
  return {.isOffChip = location.isOffChip,
          .loadTileSet = available(location.loadTileSet),
          .storageTileSet = available(location.storageTileSet),
          .preloads = settings.preloads};
}

ReplicaGroups Locator::shardsOf(const std::string& name, const TensorLocation& location, ReplicaGroups sharers) const {
  using Domain = TensorLocation::Domain;
  const std::int64_t replicas = options_.replicas, size = location.domainSize;
  if (replicas == 1) step_.warnings.try_emplace("unshardable", name);
  if (sharers.size == 1 || location.domain == Domain::Ungrouped) return {};
  if (location.domain == Domain::All) return sharers;
  if (size < 1 || replicas % size != 0) {
    throw Error("cannot shard '{}' over groups of {}: that must divide the {} replicas", name, size, replicas);
  }
  const ReplicaGroups domain{size, location.domain == Domain::Consecutive ? 1 : replicas / size};
  if (size > 1 && !subdivides(domain, sharers)) {
    throw Error("cannot shard '{}' over {} replicas that are {} apart, because only {} that are {} apart share it",
                name, domain.size, domain.stride, sharers.size, sharers.stride);
  }
  return domain;
}

Whereabouts Locator::ofVariable(const std::string& name, std::int64_t elements) const {
  const Locations& all = options_.locations;
  const std::string kind = statePrefixOf(name);
  // SGD's velocity is both state and accumulator.
  const bool isVelocity = kind == prefix::velocity;
  const bool accumulates = kind == prefix::accumulator || (isVelocity && options_.innerBatches > 1);
  const LocationSettings& settings = kind.empty() ? all.weights : accumulates ? all.accumulators : all.optimizerState;

  TensorLocation location = settings.location;
  if (const auto found = all.overrides.find(name); found != all.overrides.end()) {
    location = found->second;
  } else if (kind != prefix::accumulator) {
    location = withinThresholds(location, isVelocity ? all.optimizerState : settings, elements);
  }
  Whereabouts where = settled(location, settings);
  if (isVelocity) where.preloads = all.accumulators.preloads;
  if (location.isSharded && elements > 1) {
    where.shards = shardsOf(name, location, options_.sharersOf(name.substr(kind.size())));
  }
  return where;
}

Whereabouts Locator::ofActivation(const ValueInfo& value, const Op& producer) const {
  const Locations& all = options_.locations;
  if (const auto found = all.overrides.find(value.name); found != all.overrides.end()) {
    return settled(found->second, all.activations);
  }
  // A gradient op has its forward op's annotations, but other results.
  const std::optional<TensorLocation> own =
      producer.context.phase == Phase::Forward ? producer.context.annotations.location : std::nullopt;
  return settled(withinThresholds(own.value_or(all.activations.location), all.activations, value.type.elements()),
                 all.activations);
}

bool Locator::updatesOffChip(const std::string& weight, std::int64_t elements) const {
  const std::array kinds{std::string(), prefix::accumulator, prefix::velocity, prefix::firstState, prefix::secondState};
  return std::ranges::any_of(kinds, [&](const auto& kind) { return ofVariable(kind + weight, elements).isOffChip; });
}

TileSet Locator::updatingTilesOf(const std::string& weight, std::int64_t elements) const {
  return std::max(ofVariable(prefix::firstState + weight, elements).storageTileSet,
                  ofVariable(weight, elements).storageTileSet);
}

}  // namespace tilestep::passes
