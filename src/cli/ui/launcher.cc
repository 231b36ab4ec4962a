#include "cli/ui/launcher.h"

#include <unistd.h>

#include <cstdlib>

#include "async/loop.h"
#include "base/file.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/subprocess.h"

namespace postern::ui {
namespace {

constexpr Duration kTimeForBrowser = 60s;

// The browser outlives this process, and so must share neither its group nor its streams.
constexpr const char* kOpenScript =
    R"(command -v xdg-open >/dev/null || { echo "there is no xdg-open" >&2; exit 1; }; )"
    R"(exec setsid -f xdg-open "$0" </dev/null >/dev/null 2>&1)";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Every user can read a command line, so the browser is given a private file that leads on.
Task<Result<>> openThroughFile(std::string address) {
  const std::string temporary = variable("TMPDIR");
  std::string folder = absolutePath(temporary.empty() ? "/tmp" : temporary) + "/postern-ui-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr)
    co_return fail(Fault::Internal, "cannot make {}: {}", folder, describeErrno(errno));
  const std::string file = folder + "/open.html";
  const ScopeExit remove([&] {
    ::unlink(file.c_str());
    ::rmdir(folder.c_str());
  });
  CO_TRY(writeFile(
      file,
      fmt::format("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={}\">\n", address)));
  CO_TRY_ASSIGN(const auto opener, startProgram({"sh", "-c", kOpenScript, file}));
  CO_TRY(co_await readAll(*opener, 1024));
  co_await sleepFor(kTimeForBrowser);
  co_return {};
}

}  // namespace

Task<> openInBrowser(std::string address) {
  if (variable("DISPLAY").empty() && variable("WAYLAND_DISPLAY").empty()) co_return;
  if (const auto opened = co_await openThroughFile(std::move(address)); !opened)
    log::warning("cannot open a browser: {}", opened.error().message);
}

}  // namespace postern::ui
