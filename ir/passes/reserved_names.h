#pragma once

#include <map>
#include <string>

/// PopART's prefixes for what training and pipelining add. Programs anchor and save tensors under these names.
namespace tilestep::passes::prefix {

inline const std::string gradient = "Gradient___";
inline const std::string stashed = "Stashed___";
inline const std::string restored = "Restored___";
inline const std::string updated = "UpdatedVar___";
inline const std::string accumulator = "Accum___";
inline const std::string velocity = "Accl___";
inline const std::string firstState = "Accl1___";
inline const std::string secondState = "Accl2___";
inline const std::string thirdState = "Accl3___";
inline const std::string step = "Step___";
inline const std::string accumulated = "AcclIntoReduce___";
inline const std::string reduced = "FinalReducedGradient___";
inline const std::string appliedVelocity = "AcclIntoUpdate___";
inline const std::string keptVelocity = "AcclOutOfAcclUpdate___";
inline const std::string adamUpdater = "AdamUpdater___";
inline const std::string squaredWeightNorm = "LambR1Sq___";
inline const std::string squaredUpdateNorm = "LambR2Sq___";
inline const std::string lossScaling = "lossScaling_";
inline const std::string lossScaleFactor = "lossScaleUpdateFactor";
inline const std::string randomSeed = "randomSeed___";
inline const std::string anchor = "anchorFinal___";
inline const std::string anchorSum = "anchorSum___";

}  // namespace tilestep::passes::prefix

namespace tilestep::passes {

/// All that PopART reserves, by the middle of the name of its function: "Gradient" for reservedGradientPrefix.
std::map<std::string, std::string> reservedPrefixes();

}  // namespace tilestep::passes
