#include "kube/exec_plugin.h"

#include <unistd.h>

#include <mutex>

#include "base/text.h"
#include "kube/plugin_reply.h"
#include "net/subprocess.h"

namespace postern::kube {
namespace {

constexpr Duration kTimeUnattended = 30s;
constexpr Duration kTimeToLogIn = 5min;
constexpr Duration kPauseAfterFailure = 5s;

Result<BlockingProgram> processOf(const ExecPlugin& plugin) {
  const json::Value& entry = plugin.entry;
  const std::string version = json::text(entry, "/apiVersion");
  if (version != "client.authentication.k8s.io/v1" &&
      version != "client.authentication.k8s.io/v1beta1") {
    return fail(Fault::Invalid, "apiVersion must be client.authentication.k8s.io/v1 or v1beta1");
  }
  std::string command = json::text(entry, "/command");
  if (command.empty()) return fail(Fault::Invalid, "it has no command");
  if (command.contains('/') && !command.starts_with('/')) command = plugin.folder + "/" + command;

  const std::string mode = json::text(entry, "/interactiveMode");
  if (!mode.empty() && mode != "Never" && mode != "IfAvailable" && mode != "Always")
    return fail(Fault::Invalid, "interactiveMode must be Never, IfAvailable or Always");
  BlockingProgram process{.arguments = json::texts(entry, "/args")};
  process.arguments.insert(process.arguments.begin(), command);
  process.readsTerminal = plugin.isAttended && mode != "Never" && ::isatty(STDIN_FILENO) == 1;
  process.writesTerminal = plugin.isAttended && ::isatty(STDERR_FILENO) == 1;
  process.timeLimit = process.writesTerminal ? kTimeToLogIn : kTimeUnattended;
  if (mode == "Always" && !process.readsTerminal)
    return fail(Fault::Invalid, "interactiveMode is Always, and there is no terminal for it");

  for (const json::Value& variable : json::items(entry, "/env"))
    process.variables[json::text(variable, "/name")] = json::text(variable, "/value");
  json::Object spec;
  spec["interactive"] = process.readsTerminal;
  if (lowerCase(json::text(entry, "/provideClusterInfo")) == "true")
    spec["cluster"] = plugin.cluster;
  json::Object request;
  request["kind"] = "ExecCredential";
  request["apiVersion"] = version;
  request["spec"] = std::move(spec);
  process.variables["KUBERNETES_EXEC_INFO"] = json::serialize(request);
  return process;
}

Result<PluginCredential> askPlugin(const ExecPlugin& plugin) {
  TRY_ASSIGN(const BlockingProgram process, processOf(plugin));
  const auto output = process.run();
  if (output) return credentialIn(*output, json::text(plugin.entry, "/apiVersion"));
  const std::string hint = json::text(plugin.entry, "/installHint");
  const Error& error = output.error();
  if (error.fault != Fault::NotFound || hint.empty()) return fail(error.as(Fault::Invalid));
  const auto lines = splitList(hint, '\n');
  return fail(Fault::Invalid, "{}. {}", error.message,
              printable(joinWith({lines.begin(), lines.end()}, " ")));
}

}  // namespace

Result<PluginCredential> ExecPlugin::credential() const {
  // A process has one kubeconfig, but reads it more than once.
  static std::mutex mutex;
  static std::string lastQuestion;
  static Result<PluginCredential> lastAnswer;
  static Clock::time_point keptUntil;

  const std::scoped_lock lock(mutex);
  std::string question = json::serialize(entry) + json::serialize(cluster) + folder;
  if (question != lastQuestion || Clock::now() >= keptUntil) {
    lastQuestion = std::move(question);
    lastAnswer = askPlugin(*this);
    keptUntil = lastAnswer ? lastAnswer->renewal : Clock::now() + kPauseAfterFailure;
  }
  if (lastAnswer) return lastAnswer;
  return lastAnswer.error().within("exec plugin {}", printable(json::text(entry, "/command"), 200));
}

}  // namespace postern::kube
