// The modules that users have registered.

#include "emu/machine/modules.h"

#include <fmt/format.h>

#include <mutex>
#include <vector>

#include "emu/machine/platform.h"
#include "emu/target/target.h"
#include "ir/base/error.h"

namespace tilestep {
namespace {

std::mutex registryLock;
Modules registry;

}  // namespace

void registerModule(const std::string& name, ModuleFactory factory) {
  if (name.empty() || name == emu::builtInModule) throw Error("a module of your own cannot be called '{}'", name);
  if (!factory) throw Error("the module '{}' has no factory", name);
  const std::scoped_lock lock(registryLock);
  registry[name] = std::move(factory);
}

ModuleFactory registeredModule(const std::string& name) {
  const std::scoped_lock lock(registryLock);
  if (const auto found = registry.find(name); found != registry.end()) return found->second;
  std::vector<std::string> names{std::string(emu::builtInModule)};
  for (const auto& [other, factory] : registry) names.push_back(other);
  throw Error("the target asks for the module '{}', but the modules are {}; load its library with --modules first",
              name, fmt::join(names, ", "));
}

bool emu::addModules(const Library& library) {
  const auto list = library.find<decltype(tilestepModules)>("tilestepModules");
  const auto builtFor = library.find<decltype(tilestepPlatform)>("tilestepPlatform");
  if (list == nullptr || builtFor == nullptr) return false;
  const void* kernel = nullptr;
  if (builtFor(&kernel) != platformVersion) {
    throw Error("{} was built with another Tilestep; build it again", library.path);
  }
  if (kernel != static_cast<const void*>(&sc_core::sc_curr_simcontext)) {
    throw Error("{} has another copy of SystemC than this Tilestep, as a wheel does; install Tilestep from source",
                library.path);
  }
  Modules modules;
  list(modules);
  for (auto& [name, factory] : modules) registerModule(name, std::move(factory));
  return true;
}

}  // namespace tilestep
