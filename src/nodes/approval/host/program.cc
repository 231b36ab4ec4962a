#include "nodes/approval/host/program.h"

#include "async/concurrency.h"
#include "net/subprocess.h"

namespace postern::host {
namespace {

constexpr Duration kTimeForProgram = 20s;
// Several times the listing of the largest firewall.
constexpr size_t kLargestOutput = size_t{16} << 20;

Task<Result<std::string>> converse(std::vector<std::string> arguments, std::string_view input) {
  // An agent that kills its checks kills their group.
  CO_TRY_ASSIGN(const auto program, startProgram(std::move(arguments), ProcessGroup::Ours));
  CO_TRY(co_await program->write(Bytes(input)));
  CO_TRY(co_await program->closeWrite());
  co_return co_await readAll(*program, kLargestOutput);
}

}  // namespace

Result<std::string> outputOf(std::vector<std::string> arguments, std::string_view input) {
  const std::string name = arguments.front();
  auto output =
      Loop().run(withTimeout(kTimeForProgram, "it", converse(std::move(arguments), input)));
  if (!output && output.error().fault == Fault::Timeout) return output.error().within("{}", name);
  return output;
}

}  // namespace postern::host
