#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "ir/base/error.h"

namespace tilestep {

/// A user's shared library. It is never closed, since what it registers holds its code.
class Library {
 public:
  /// `contents` names what it should hold, for the error.
  Library(std::string file, std::string_view contents)
      : path(std::move(file)), handle_(::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error("cannot load {} from {}", contents, ::dlerror());
  }

  const std::string path;

  /// Null if it has no such function.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(::dlsym(handle_, name));
  }

 private:
  void* handle_;
};

}  // namespace tilestep
