#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "ir/numerics/tensor.h"

namespace tilestep {

using Attribute =
    std::variant<std::int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>, Tensor>;

/// Named settings of an op. A getter throws if its attribute has another type, or is absent with no fallback.
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes();
  Attributes(std::initializer_list<Map::value_type> entries);

  bool has(std::string_view name) const;
  void set(std::string name, Attribute value);
  void erase(std::string_view name);
  const Map& entries() const { return entries_; }

  std::int64_t integer(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  /// An integer attribute is accepted too.
  double real(std::string_view name) const;
  double real(std::string_view name, double fallback) const;
  const std::string& text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  const Ints& ints(std::string_view name) const;
  Ints ints(std::string_view name, Ints fallback) const;
  /// A list of integers is accepted too.
  std::vector<double> reals(std::string_view name) const;
  std::vector<double> reals(std::string_view name, std::vector<double> fallback) const;
  std::vector<std::string> texts(std::string_view name, std::vector<std::string> fallback = {}) const;
  const Tensor& tensor(std::string_view name) const;

  bool operator==(const Attributes& other) const;

 private:
  Map entries_;
};

std::string toString(const Attribute& attribute);

}  // namespace tilestep
