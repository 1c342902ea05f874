#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "traces/profile.h"
#include "traces/reader.h"

namespace tilestep::traces {

struct WriterOptions {
  /// Gets profile.pop, and is made if need be. With none, the profile is a nameless temporary file.
  std::string folder;
  std::int64_t maxRuns = std::numeric_limits<std::int64_t>::max();  ///< Later runs are not recorded.
};

/// Writes runs to disk as they go, but for those of the entries "load" and "save". Methods throw ProfileError.
///
/// The file has a temporary name until it is published; later runs are appended. A run that fails is taken out again.
class ProfileWriter final : public Recorder {
 public:
  /// Keeps no reference to `program`.
  ProfileWriter(const StaticProgram& program, const WriterOptions& options);
  ~ProfileWriter() override;

  void beginRun(const std::string& entry) override;
  void record(const Event& event) override;
  void recordLinks(const std::vector<LinkLoad>& loads) override;
  /// Publishes.
  void endRun(std::int64_t cycles) override;

  void nameNextRun(const std::string& name);
  /// Replaces the folder's profile.pop. Call it for a program that may never run, such as one that does not fit.
  void publish();
  /// All that has been recorded, even if another writer has since replaced the file.
  Profile read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilestep::traces
