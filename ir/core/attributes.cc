#include "ir/core/attributes.h"

#include <fmt/format.h>

#include "ir/base/error.h"

namespace tilestep {
namespace {

template <class T>
const T* tryGet(const Attributes::Map& entries, std::string_view name) {
  const auto found = entries.find(name);
  return found == entries.end() ? nullptr : std::get_if<T>(&found->second);
}

template <class T>
const T& get(const Attributes::Map& entries, std::string_view name, std::string_view expected) {
  if (const T* value = tryGet<T>(entries, name)) return *value;
  const auto found = entries.find(name);
  if (found == entries.end()) throw Error("the attribute '{}' is required", name);
  throw Error("the attribute '{}' must be {}, but is {}", name, expected, toString(found->second));
}

/// An empty list has no element type of its own.
bool isEmptyList(const Attributes::Map& entries, std::string_view name) {
  const auto* list = tryGet<Ints>(entries, name);
  return list != nullptr && list->empty();
}

}  // namespace

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

bool Attributes::has(std::string_view name) const { return entries_.contains(name); }
void Attributes::set(std::string name, Attribute value) {
  entries_.insert_or_assign(std::move(name), std::move(value));
}
void Attributes::erase(std::string_view name) { entries_.erase(std::string(name)); }

std::int64_t Attributes::integer(std::string_view name) const {
  return get<std::int64_t>(entries_, name, "an integer");
}

std::int64_t Attributes::integer(std::string_view name, std::int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  const std::int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) throw Error("the attribute '{}' must be 0 or 1, but is {}", name, value);
  return value == 1;
}

double Attributes::real(std::string_view name) const {
  if (const auto* whole = tryGet<std::int64_t>(entries_, name)) return static_cast<double>(*whole);
  return get<double>(entries_, name, "a number");
}

double Attributes::real(std::string_view name, double fallback) const { return has(name) ? real(name) : fallback; }

const std::string& Attributes::text(std::string_view name) const {
  return get<std::string>(entries_, name, "a string");
}

std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : std::string(fallback);
}

const Ints& Attributes::ints(std::string_view name) const { return get<Ints>(entries_, name, "a list of integers"); }

Ints Attributes::ints(std::string_view name, Ints fallback) const {
  if (!has(name)) return fallback;
  return ints(name);
}

std::vector<double> Attributes::reals(std::string_view name) const {
  if (const auto* whole = tryGet<Ints>(entries_, name)) return {whole->begin(), whole->end()};
  return get<std::vector<double>>(entries_, name, "a list of numbers");
}

std::vector<double> Attributes::reals(std::string_view name, std::vector<double> fallback) const {
  return has(name) ? reals(name) : std::move(fallback);
}

std::vector<std::string> Attributes::texts(std::string_view name, std::vector<std::string> fallback) const {
  if (!has(name)) return fallback;
  if (isEmptyList(entries_, name)) return {};
  return get<std::vector<std::string>>(entries_, name, "a list of strings");
}

const Tensor& Attributes::tensor(std::string_view name) const { return get<Tensor>(entries_, name, "a tensor"); }

bool Attributes::operator==(const Attributes& other) const = default;

std::string toString(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Tensor>) {
          return toString(value);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return fmt::format("\"{}\"", value);
        } else if constexpr (std::is_arithmetic_v<T>) {
          return fmt::format("{}", value);
        } else {
          return fmt::format("[{}]", fmt::join(value, ","));
        }
      },
      attribute);
}

}  // namespace tilestep
