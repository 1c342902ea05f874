#pragma once

#include <cstdint>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <vector>

#include "traces/profile.h"
#include "traces/summary.h"

namespace tilestep::traces {

/// A profile cannot be read or written. The message names the file.
class ProfileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Run {
  std::string entry;
  std::string name;  ///< What the user called it, if anything.
  std::int64_t cycles = 0;
  std::int64_t eventCount = 0;
  std::vector<LinkLoad> links;  ///< For each of Network::links.
};

/// The contents of a profile.pop. Every index in it has been checked.
class Profile {
 public:
  /// Reads a file, or the profile.pop in a folder. Throws ProfileError unless its static program is whole.
  explicit Profile(const std::string& path);
  /// `source` names the stream in messages.
  Profile(std::istream& stream, const std::string& source);

  const StaticProgram& program() const { return program_; }
  const std::vector<Run>& runs() const { return runs_; }
  std::int64_t formatVersion() const { return formatVersion_; }
  /// Empty, unless the file stops in the middle of a run. The runs before that one are all here.
  const std::string& warning() const { return warning_; }

  /// Shows a run to `recorder` as the emulator did.
  void replay(std::size_t run, Recorder& recorder) const;
  Summary summary(std::size_t run) const;

 private:
  void read(std::istream& stream, const std::string& source);

  StaticProgram program_;
  std::vector<Run> runs_;
  std::vector<std::vector<std::string>> batches_;  ///< Each run's events, still encoded: a few bytes apiece.
  std::int64_t formatVersion_ = 0;
  std::string warning_;
};

}  // namespace tilestep::traces
