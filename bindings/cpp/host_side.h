#pragma once

#include "ir/core/engine.h"
#include "ir/passes/parallel/teams.h"

namespace tilestep {

/// An engine as the host sees it: a variable is a whole tensor wherever it is kept, and a team is one replica. The
/// engine itself knows only what each replica holds on its tiles and in its buffers.
class HostSide final : public Engine {
 public:
  /// `engine` runs `program`. Both must outlive this.
  HostSide(Engine& engine, const Program& program, passes::Teams teams)
      : engine_(engine), program_(program), teams_(std::move(teams)) {}

  std::int64_t replicas() const { return program_.replicas / teams_.size; }

  void run(const std::string& entry, const RunHooks& hooks) override;

  Tensor read(VariableId id, std::int64_t replica) override;
  /// Of a sharded variable, this writes the shards of all the replicas in the group of `replica`.
  void write(VariableId id, std::int64_t replica, const Tensor& whole) override;
  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override;
  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override;

 private:
  Tensor heldBy(VariableId id, std::int64_t holder);
  void give(VariableId id, std::int64_t holder, const Tensor& value);

  Engine& engine_;
  const Program& program_;
  passes::Teams teams_;
};

}  // namespace tilestep
