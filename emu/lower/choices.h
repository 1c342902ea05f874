#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ir/base/error.h"

namespace tilestep::emu {

/// What a target key can name: Tilestep's own choices, and those that users register.
template <class Choice>
class Choices {
 public:
  Choices(std::string key, const std::vector<std::pair<std::string, Choice>>& own)
      : key_(std::move(key)), ownCount_(std::ssize(own)) {
    for (const auto& [name, choice] : own) {
      names_.push_back(name);
      choices_.push_back(choice);
    }
  }

  /// In place of any that a user gave that name before.
  void add(const std::string& name, Choice choice) {
    const std::scoped_lock lock(mutex_);
    const std::int64_t position = std::ranges::find(names_, name) - names_.begin();
    if (position < ownCount_) throw Error("'{}' is one of Tilestep's own values of {}; use another name", name, key_);
    if (name.empty() || !choice) throw Error("a new value of {} needs a name and a function", key_);
    if (position == std::ssize(names_)) {
      names_.push_back(name);
      choices_.emplace_back();
    }
    choices_[position] = std::move(choice);
  }

  /// Throws for an unknown name.
  Choice named(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    return choices_[positionOfChoice("value of " + key_, name, names_)];
  }

 private:
  std::string key_;
  std::int64_t ownCount_;
  mutable std::mutex mutex_;
  std::vector<std::string> names_;
  std::vector<Choice> choices_;
};

}  // namespace tilestep::emu
