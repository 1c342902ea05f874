// Prints the median seconds of a warm run of an ONNX model, through the C++ interface.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "tilestep/session.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: warm_run MODEL TILES");
  tilestep::Session session(argv[1], {.set = {{"tile.count", argv[2]}}});
  const tilestep::Tensors inputs = session.withRandomInputs();
  std::array<double, 9> times{};
  for (double& seconds : times) {
    const auto start = std::chrono::steady_clock::now();
    session.run(inputs);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  fmt::print("{}\n", times[times.size() / 2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
