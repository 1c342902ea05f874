#pragma once

#include "emu/machine/channel.h"

namespace tilestep::emu {

/// A channel that sends each shipment as a TLM-2.0 generic payload through a module: the built-in link, or a user's.
/// Throws if no module has the name.
std::unique_ptr<Channel> makeTlmChannel(Run& run, const ChannelSpec& spec);

}  // namespace tilestep::emu
