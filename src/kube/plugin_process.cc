#include "kube/plugin_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/descriptor.h"
#include "base/text.h"

namespace postern::kube {
namespace {

constexpr size_t kLargestOutput = size_t{1} << 20;
constexpr size_t kComplaintKept = 512;

struct Pipe {
  static Result<Pipe> open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
      return fail(Fault::Internal, "cannot run it: {}", describeErrno(errno));
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }

  // Whether there was anything to read.
  bool readMore() {
    std::array<char, 8192> chunk{};
    const ssize_t count = ours ? ::read(ours.get(), chunk.data(), chunk.size()) : 0;
    if (count == 0) ours = Descriptor();
    if (count > 0) text.append(chunk.data(), static_cast<size_t>(count));
    return count > 0;
  }

  Descriptor ours;
  Descriptor theirs;
  std::string text;
};

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

std::vector<std::string> environmentWith(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> all;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string entry = *each;
    if (!entry.starts_with("POSTERN_") && !variables.contains(entry.substr(0, entry.find('='))))
      all.push_back(entry);
  }
  for (const auto& [name, value] : variables) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

Result<pid_t> spawnPlugin(const PluginProcess& plugin, int output, int errors) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (!plugin.readsTerminal)
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  if (!plugin.writesTerminal) posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  // Only the terminal's own group may use it, and hears Ctrl-C.
  const int group = plugin.readsTerminal || plugin.writesTerminal ? 0 : POSIX_SPAWN_SETPGROUP;
  posix_spawnattr_setflags(
      &attributes, static_cast<short>(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | group));

  std::vector<std::string> arguments = plugin.arguments;
  std::vector<std::string> variables = environmentWith(plugin.variables);
  pid_t child = 0;
  const int code = ::posix_spawnp(&child, arguments[0].c_str(), &files, &attributes,
                                  pointersTo(arguments).data(), pointersTo(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code == 0) return child;
  return fail(code == ENOENT ? Fault::NotFound : Fault::Internal, "cannot run it: {}",
              describeErrno(code));
}

// Its own end counts, not its pipes': a browser that it opened may hold those.
Result<int> awaitPlugin(pid_t child, Duration limit, Pipe& output, Pipe& errors) {
  const auto deadline = Clock::now() + limit;
  for (int status = 0; Clock::now() < deadline && output.text.size() <= kLargestOutput;) {
    std::array<pollfd, 2> pipes{{{output.ours.get(), POLLIN, 0}, {errors.ours.get(), POLLIN, 0}}};
    ::poll(pipes.data(), pipes.size(), 10);
    const bool hasEnded = ::waitpid(child, &status, WNOHANG) != 0;
    while (output.text.size() <= kLargestOutput && output.readMore()) continue;
    while (errors.text.size() <= kLargestOutput && errors.readMore()) continue;
    if (errors.text.size() > kComplaintKept)
      errors.text.erase(0, errors.text.size() - kComplaintKept);
    if (!hasEnded) continue;
    if (output.text.size() <= kLargestOutput) return status;
    return fail(Fault::TooLarge, "it printed more than 1 MiB");
  }
  ::kill(-child, SIGKILL);
  ::kill(child, SIGKILL);
  for (int tries = 0; tries < 100 && ::waitpid(child, nullptr, WNOHANG) == 0; ++tries)
    ::poll(nullptr, 0, 10);
  if (output.text.size() > kLargestOutput)
    return fail(Fault::TooLarge, "it printed more than 1 MiB");
  return fail(Fault::Timeout, "it did not end within {}", formatDuration(limit));
}

}  // namespace

Result<std::string> PluginProcess::run() const {
  TRY_ASSIGN(Pipe output, Pipe::open());
  TRY_ASSIGN(Pipe errors, Pipe::open());
  TRY_ASSIGN(const pid_t child, spawnPlugin(*this, output.theirs.get(), errors.theirs.get()));
  output.theirs = Descriptor();
  errors.theirs = Descriptor();
  const auto status = awaitPlugin(child, timeLimit, output, errors);
  if (status == 0) return std::move(output.text);
  const std::string said = trim(errors.text).empty() ? "" : ": " + printable(trim(errors.text));
  if (!status) return fail(status.error().fault, "{}{}", status.error().message, said);
  const int code = *status;
  return fail(Fault::Internal, "it ended with {} {}{}", WIFEXITED(code) ? "status" : "signal",
              WIFEXITED(code) ? WEXITSTATUS(code) : WTERMSIG(code), said);
}

}  // namespace postern::kube
