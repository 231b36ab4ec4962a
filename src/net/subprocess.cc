#include "net/subprocess.h"

#include <event2/event.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <future>
#include <optional>
#include <thread>

#include "async/concurrency.h"
#include "base/file.h"
#include "base/text.h"
#include "net/socket.h"

namespace postern {
namespace {

constexpr size_t kErrorsKept = 512;
constexpr size_t kLargestPrintout = size_t{1} << 20;
// A killed process is gone at once, unless it is stuck in the kernel.
constexpr Duration kTimeToDie = 1s;
constexpr int kMostStuckPrograms = 8;
std::atomic<int> stuckPrograms = 0;

// Carries a program's output to this loop. A socket would not do: a script cannot open one as
// /dev/stderr.
struct OutputPipe {
  static Result<OutputPipe> open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
      return fail(Fault::Internal, "cannot run a program: {}", describeErrno(errno));
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return OutputPipe{Descriptor(ends[0]), Descriptor(ends[1])};
  }

  // Empty at the end, and nothing if there is none yet.
  [[nodiscard]] std::optional<Bytes> readNow() const {
    Bytes bytes = Bytes::withCapacity(Bytes::kBatch);
    const ssize_t count = ::read(ours.get(), bytes.room().data(), Bytes::kBatch);
    if (count < 0) return std::nullopt;
    bytes.commit(static_cast<size_t>(count));
    bytes.shrink();
    return bytes;
  }

  Task<Bytes> read() const {
    Signal readable;
    const auto notify = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
    const EventHandle watch(
        event_new(Loop::current().base(), ours.get(), EV_READ, notify, &readable));
    for (;;) {
      if (!watch || event_add(watch.get(), nullptr) != 0) throw std::bad_alloc();
      co_await readable.wait();
      if (auto bytes = readNow()) co_return *std::move(bytes);
    }
  }

  Descriptor ours;
  Descriptor theirs;
};

// A program's standard input, output and error, as descriptors of this process. -1 is /dev/null.
using StandardStreams = std::array<int, 3>;

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

// The POSTERN_* variables are this process's settings, and one may be a token.
std::vector<std::string> environmentWith(const Variables& variables) {
  std::vector<std::string> all;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string entry = *each;
    if (!entry.starts_with("POSTERN_") && !variables.contains(entry.substr(0, entry.find('='))))
      all.push_back(entry);
  }
  for (const auto& [name, value] : variables) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

// `name` is what errors call it.
Result<pid_t> spawnProgram(std::string_view name, std::vector<std::string> arguments,
                           StandardStreams streams, ProcessGroup group,
                           const Variables& variables = {}) {
  if (stuckPrograms >= kMostStuckPrograms) {
    return fail(Fault::Busy,
                "cannot run {}: earlier programs are stuck in the kernel, as on a hung mount",
                name);
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int number = 0; const int stream : streams) {
    if (stream < 0) posix_spawn_file_actions_addopen(&files, number, "/dev/null", O_RDONLY, 0);
    if (stream >= 0) posix_spawn_file_actions_adddup2(&files, stream, number);
    ++number;
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // It must not inherit the signals that this thread ignores or blocks.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  const int ownGroup = group == ProcessGroup::Own ? POSIX_SPAWN_SETPGROUP : 0;
  posix_spawnattr_setflags(
      &attributes, static_cast<short>(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | ownGroup));

  std::vector<std::string> environment = environmentWith(variables);
  pid_t child = 0;
  const int code = ::posix_spawnp(&child, arguments[0].c_str(), &files, &attributes,
                                  pointersTo(arguments).data(), pointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code == 0) return child;
  return fail(code == ENOENT ? Fault::NotFound : Fault::Internal, "cannot run {}: {}", name,
              describeErrno(code));
}

// A running program, which is killed with this.
class Child {
 public:
  Child(std::string name, pid_t id, OutputPipe errors)
      : name_(std::move(name)), id_(id), errors_{std::move(errors.ours), Descriptor()} {
    reading_.spawn(followErrors());
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (status_) return;
    const bool isStuck = readFile(fmt::format("/proc/{}/stat", id_)).value_or("").contains(") D ");
    ::kill(-id_, SIGKILL);
    ::kill(id_, SIGKILL);  // It may not lead a group.
    for (const auto limit = Clock::now() + kTimeToDie; !isStuck && Clock::now() < limit;) {
      if (hasEnded()) return;
      std::this_thread::sleep_for(200us);
    }
    ++stuckPrograms;
    std::thread([id = id_] {
      ::waitpid(id, nullptr, 0);
      --stuckPrograms;
    }).detach();
  }

  // Its own end counts, not its pipes': a child of its own may hold those open.
  Task<Result<>> untilEnded() {
    for (Duration pause = 1ms; !hasEnded(); pause = std::min<Duration>(2 * pause, 20ms)) {
      co_await sleepFor(pause);
    }
    const int status = status_.value();
    if (status == 0) co_return {};
    co_return fail(Fault::Internal, "{} ended with {} {}{}", name_,
                   WIFEXITED(status) ? "status" : "signal",
                   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), lastWords());
  }

  // A colon and the end of its standard error, or nothing.
  std::string lastWords() {
    keep(errors_.readNow().value_or(Bytes()));
    return trim(said_).empty() ? "" : ": " + printable(trim(said_));
  }

 private:
  bool hasEnded() {
    if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) != 0) status_ = status;
    return status_.has_value();
  }

  Task<> followErrors() {
    for (Bytes bytes = co_await errors_.read(); !bytes.empty(); bytes = co_await errors_.read())
      keep(bytes);
  }

  void keep(const Bytes& bytes) {
    said_ += bytes.view();
    if (said_.size() > kErrorsKept) said_.erase(0, said_.size() - kErrorsKept);
  }

  std::string name_;
  pid_t id_;
  std::optional<int> status_;
  OutputPipe errors_;
  std::string said_;
  TaskSet reading_;
};

class ProgramStream final : public Stream {
 public:
  ProgramStream(std::string name, pid_t id, Descriptor input, OutputPipe output, OutputPipe errors)
      : input_(std::move(input), Socket::Kind::Unix),
        output_{std::move(output.ours), Descriptor()},
        child_(std::move(name), id, std::move(errors)) {}

  Task<Result<Bytes>> read() override {
    Bytes bytes = co_await output_.read();
    if (bytes.empty()) CO_TRY(co_await child_.untilEnded());
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    const Result<> written = co_await input_.write(std::move(bytes));
    if (written) co_return {};
    // It has most likely ended, and said why.
    CO_TRY(co_await race(child_.untilEnded(), then<Result<>>(sleepFor(kTimeToDie), {})));
    co_return written;
  }

  Task<Result<>> closeWrite() override { return input_.closeWrite(); }
  Task<Error> untilUnwritable() override { return input_.untilUnwritable(); }

 private:
  Socket input_;
  OutputPipe output_;
  Child child_;
};

// Ends only once there is too much, since this process keeps the pipe's other end open too.
Task<> collect(const OutputPipe& output, std::string& text) {
  while (text.size() <= kLargestPrintout) {
    const Bytes bytes = co_await output.read();
    text += bytes.view();
  }
}

Task<Result<std::string>> printoutOf(const BlockingProgram& program) {
  CO_TRY_ASSIGN(OutputPipe output, OutputPipe::open());
  CO_TRY_ASSIGN(OutputPipe errors, OutputPipe::open());
  const StandardStreams streams{program.readsTerminal ? STDIN_FILENO : -1, output.theirs.get(),
                                program.writesTerminal ? STDERR_FILENO : errors.theirs.get()};
  // Only the terminal's own group may use it, and hears Ctrl-C.
  const ProcessGroup group =
      program.readsTerminal || program.writesTerminal ? ProcessGroup::Ours : ProcessGroup::Own;
  CO_TRY_ASSIGN(const pid_t id,
                spawnProgram("it", program.arguments, streams, group, program.variables));
  Child child("it", id, std::move(errors));

  std::string text;
  const Result<> ended = co_await withTimeout(
      program.timeLimit, "it", race(child.untilEnded(), then<Result<>>(collect(output, text), {})));
  for (auto rest = output.readNow(); rest && text.size() <= kLargestPrintout;
       rest = output.readNow()) {
    text += rest->view();
  }
  if (text.size() > kLargestPrintout)
    co_return fail(Fault::TooLarge, "it printed more than 1 MiB{}", child.lastWords());
  if (!ended && ended.error().fault == Fault::Timeout)
    co_return fail(Fault::Timeout, "{}{}", ended.error().message, child.lastWords());
  CO_TRY(ended);
  co_return text;
}

}  // namespace

Task<Result<>> runProgram(std::vector<std::string> arguments) {
  CO_TRY_ASSIGN(OutputPipe output, OutputPipe::open());
  const StandardStreams streams{-1, output.theirs.get(), output.theirs.get()};
  CO_TRY_ASSIGN(const pid_t id, spawnProgram(arguments[0], arguments, streams, ProcessGroup::Own));
  Child child(arguments[0], id, std::move(output));
  co_return co_await child.untilEnded();
}

Result<std::unique_ptr<Stream>> startProgram(std::vector<std::string> arguments,
                                             ProcessGroup group) {
  // A socket, since writing to a pipe that nobody reads raises SIGPIPE.
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail(Fault::Internal, "cannot run a program: {}", describeErrno(errno));
  Descriptor input(ends[0]);
  const Descriptor theirInput(ends[1]);
  ::fcntl(input.get(), F_SETFL, O_NONBLOCK);

  TRY_ASSIGN(OutputPipe output, OutputPipe::open());
  TRY_ASSIGN(OutputPipe errors, OutputPipe::open());
  const StandardStreams streams{theirInput.get(), output.theirs.get(), errors.theirs.get()};
  const auto id = spawnProgram(arguments[0], arguments, streams, group);
  // To those who asked for the stream, NotFound would say that what they named is missing.
  if (!id && id.error().fault == Fault::NotFound) return fail(id.error().as(Fault::Internal));
  TRY(id);
  return std::make_unique<ProgramStream>(arguments[0], *id, std::move(input), std::move(output),
                                         std::move(errors));
}

Result<std::string> BlockingProgram::run() const {
  // On a thread of its own, since this one may be in the middle of another loop.
  return std::async(std::launch::async, [this] { return Loop().run(printoutOf(*this)); }).get();
}

}  // namespace postern
