#include "emu/vertices/custom.h"

#include <algorithm>

#include "emu/vertices/workspace.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

class UsersVertex final : public Vertex {
 public:
  UsersVertex(CustomOp op, std::string place, CustomOp::Types inputs, CustomOp::Types outputs)
      : op_(std::move(op)), place_(std::move(place)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  std::string name() const override { return op_.name(); }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    try {
      return {Cycles{op_.cycles(blocksOf(inputs_, block), blocksOf(outputs_, block), worker.target.tile.busyWorkers())},
              0};
    } catch (const Error& error) {
      throw Error("{}: {}", place_, error.what());
    }
  }

  void run(const VertexCall& call) const override {
    std::vector<Tensor> blocks;
    for (const TensorType& type : blocksOf(inputs_, call.box.size)) {
      blocks.push_back(Tensor::fromBytes(type, {call.inputs[blocks.size()], static_cast<std::size_t>(type.bytes())}));
    }
    try {
      const std::vector<Tensor> results = op_.run(std::move(blocks), blocksOf(outputs_, call.box.size));
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Tensor& result = results[i];
        storeRounded(call, result.dtype(), result.data(), outputs_[i].dtype, call.outputs[i], result.elements());
      }
    } catch (const Error& error) {
      throw Error("{}: {}", place_, error.what());
    }
  }

 private:
  CustomOp::Types blocksOf(CustomOp::Types types, const Shape& block) const {
    for (TensorType& type : types) std::copy_n(block.begin(), op_.cutAxesOf(type.shape), type.shape.begin());
    return types;
  }

  CustomOp op_;
  std::string place_;
  CustomOp::Types inputs_;
  CustomOp::Types outputs_;
};

}  // namespace

std::shared_ptr<const Vertex> customVertex(CustomOp op, std::string place, CustomOp::Types inputs,
                                           CustomOp::Types outputs) {
  return std::make_shared<UsersVertex>(std::move(op), std::move(place), std::move(inputs), std::move(outputs));
}

}  // namespace tilestep::emu
