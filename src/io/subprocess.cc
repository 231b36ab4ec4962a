#include "io/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/scope_exit.h"
#include "base/text.h"
#include "io/concurrency.h"
#include "io/socket.h"

namespace postern {
namespace {

constexpr size_t kOutputKept = 512;

Result<pid_t> spawnProgram(std::vector<std::string>& arguments, const Descriptor& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // It must not inherit the signals that this process ignores.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  std::vector<char*> words(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
  pid_t child = 0;
  const int code = ::posix_spawnp(&child, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code == 0) return child;
  return fail(Fault::Internal, "cannot run {}: {}", arguments[0], describeErrno(code));
}

Task<> keepEndOf(Source& output, std::string& kept) {
  for (auto bytes = co_await output.read(); bytes && !bytes->empty();
       bytes = co_await output.read()) {
    kept += bytes->view();
    if (kept.size() > kOutputKept) kept.erase(0, kept.size() - kOutputKept);
  }
}

}  // namespace

Task<Result<>> runProgram(std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    co_return fail(Fault::Internal, "cannot run {}: {}", arguments[0], describeErrno(errno));
  }
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  Socket output{Descriptor(ends[0]), Socket::Kind::Unix};
  CO_TRY_ASSIGN(const pid_t child, spawnProgram(arguments, Descriptor(ends[1])));

  bool ended = false;
  const ScopeExit kill([&] {
    if (ended) return;
    ::kill(-child, SIGKILL);
    ::kill(child, SIGKILL);  // It may have left its group.
    ::waitpid(child, nullptr, 0);
  });
  std::string said;
  TaskSet reading;
  reading.spawn(keepEndOf(output, said));
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) co_await sleepFor(20ms);
  ended = true;
  if (status == 0) co_return {};

  // A child of its own may hold the output open.
  co_await race(reading.untilEmpty(), sleepFor(100ms));
  co_return fail(Fault::Internal, "{} ended with {} {}{}{}", arguments[0],
                 WIFEXITED(status) ? "status" : "signal",
                 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
                 said.empty() ? "" : ": ", printable(trim(said)));
}

}  // namespace postern
