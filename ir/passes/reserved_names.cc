#include "ir/passes/reserved_names.h"

namespace tilestep::passes {

std::map<std::string, std::string> reservedPrefixes() {
  std::map<std::string, std::string> all{
      {"Accl", prefix::velocity},
      {"Accl1", prefix::firstState},
      {"Accl2", prefix::secondState},
      {"Accl3", prefix::thirdState},
      {"AcclFinalOut", prefix::keptVelocity},
      {"AcclToReduce", prefix::accumulated},
      {"AcclToUpdate", prefix::appliedVelocity},
      {"Accum", prefix::accumulator},
      {"AdamUpdater", prefix::adamUpdater},
      {"FinalReducedGrad", prefix::reduced},
      {"Gradient", prefix::gradient},
      {"LambR1Sq", prefix::squaredWeightNorm},
      {"LambR2Sq", prefix::squaredUpdateNorm},
      {"LossScaling", prefix::lossScaling},
      {"RandomSeed", prefix::randomSeed},
      {"Restored", prefix::restored},
      {"Stashed", prefix::stashed},
      {"Step", prefix::step},
      {"UpdatedVar", prefix::updated},
      // No pass makes a tensor with one of the rest.
      {"AutomaticLossScale", "AutomaticLossScaleProxy___"},
      {"RemoteArg", "RemoteArg___"},
      {"SeedModifier", "seedModifier___"},
  };
  for (const std::string name :
       {"AdamBeta1", "AdamBeta2", "AdamEps", "DampeningScaleFactor1", "LearningRate", "LossScaling", "MaxWeightNorm",
        "ScaledLearningRate0", "ScaledLearningRate1", "ScaledMomentum1", "ScaledWeightDecay1", "Step", "WeightDecay",
        "WeightDecayScaleFactor0"}) {
    const std::string stem = static_cast<char>(std::tolower(name.front())) + name.substr(1);
    all["Default" + name] = stem + "___default___";
    all["Specific" + name] = stem + "___specific___";
  }
  return all;
}

}  // namespace tilestep::passes
