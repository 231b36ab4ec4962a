#include "cli/setup/runtime.h"

#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "base/file.h"
#include "base/text.h"
#include "nodes/approval/host/cri.h"
#include "nodes/approval/host/runtime.h"

namespace postern::setup {
namespace {

namespace cri = host::cri;

constexpr Duration kTimeForRuntime = 30s;

Task<Result<std::string>> askRuntime(host::RuntimeClient& client, std::string_view method,
                                     std::string message) {
  const std::string name = fmt::format("RuntimeService/{}", method);
  co_return co_await withTimeout(kTimeForRuntime, "the call",
                                 client.call(name, std::move(message)));
}

Task<Result<Runtime>> describeRuntime(Descriptor socket, std::string path) {
  host::RuntimeClient client(std::move(socket));
  const auto status = co_await askRuntime(client, "Status", cri::verboseRequest());
  if (!status) co_return status.error().within("{} does not serve Kubernetes", path);
  CO_TRY_ASSIGN(const std::string config, cri::infoIn(*status, "config"));
  CO_TRY_ASSIGN(const std::string cniConfig, cri::infoIn(*status, "cniconfig"));
  Runtime runtime = Runtime::from(std::move(path), config, cniConfig);
  // containerd has this call from 2.0, and CRI-O from 1.28.
  if (const auto told = co_await askRuntime(client, "RuntimeConfig", cri::emptyRequest())) {
    CO_TRY_ASSIGN(runtime.usesSystemdCgroups, cri::namesSystemdDriver(*told));
  }
  co_return runtime;
}

Task<Result<>> removeEachPod(Descriptor socket) {
  host::RuntimeClient client(std::move(socket));
  CO_TRY_ASSIGN(const std::string listing,
                co_await askRuntime(client, "ListPodSandbox", cri::emptyRequest()));
  CO_TRY_ASSIGN(const std::vector<std::string> pods, cri::podIdsIn(listing));
  Result<> outcome;
  for (const std::string& pod : pods) {
    auto done = co_await askRuntime(client, "StopPodSandbox", cri::requestForPod(pod));
    if (done) done = co_await askRuntime(client, "RemovePodSandbox", cri::requestForPod(pod));
    if (!done) outcome = done.error().within("pod {}", printable(pod, 12));
  }
  co_return outcome;
}

}  // namespace

Result<Runtime> surveyRuntime(const std::string& endpoint) {
  TRY_ASSIGN(const std::string path, host::findRuntime(endpoint));
  TRY_ASSIGN(Descriptor socket, host::connectToRuntime(path));
  return Loop().run(describeRuntime(std::move(socket), path));
}

Result<> removePods(const std::string& endpoint) {
  TRY_ASSIGN(const std::string path, host::findRuntime(endpoint));
  if (!pathExists(path)) return {};
  TRY_ASSIGN(Descriptor socket, host::connectToRuntime(path));
  return Loop().run(removeEachPod(std::move(socket)));
}

}  // namespace postern::setup
