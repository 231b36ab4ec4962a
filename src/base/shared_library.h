#pragma once

#include <string>

#include "base/error.h"

namespace postern {

// A library that only some commands need. Linked in, it would be resident in every agent. It is
// never unloaded.
class SharedLibrary {
 public:
  // Blocks.
  static Result<SharedLibrary> open(const char* file);

  template <typename Function>
  Result<> find(const char* name, Function*& function) const {
    TRY_ASSIGN(void* const address, addressOf(name));
    function = reinterpret_cast<Function*>(address);
    return {};
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  [[nodiscard]] Result<void*> addressOf(const char* name) const;

  void* handle_;
};

// For a list of a library's functions: the first makes a member of each, and the second fills that
// member of `functions` from `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define POSTERN_DECLARE_FUNCTION(name) decltype(&::name) name;
#define POSTERN_FIND_FUNCTION(name) TRY(library.find(#name, functions.name));

}  // namespace postern
