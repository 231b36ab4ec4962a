#include "nodes/approval/host/image_pull.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "nodes/approval/host/cri.h"
#include "nodes/approval/host/runtime.h"

namespace postern::host {
namespace {

constexpr size_t kLongestImageName = 512;

// Gives the answer's first field.
Task<Result<std::optional<std::string>>> callImageService(RuntimeClient& runtime,
                                                          std::string_view method,
                                                          std::string_view image) {
  const std::string name = fmt::format("ImageService/{}", method);
  CO_TRY_ASSIGN(const std::string answer, co_await runtime.call(name, cri::requestFor(image)));
  co_return cri::firstFieldOf(answer);
}

Task<Result<std::string>> pullAfresh(Descriptor socket, std::string image) {
  RuntimeClient runtime(std::move(socket));
  const std::string shown = printable(image);
  const auto removed = co_await callImageService(runtime, "RemoveImage", image);
  if (!removed) co_return removed.error().within("removing {}", shown);
  const auto left = co_await callImageService(runtime, "ImageStatus", image);
  if (!left) co_return left.error().within("looking for {}", shown);
  if (*left) {
    co_return fail(Fault::Conflict, "the runtime still has {} after removing it", shown);
  }
  const auto pulled = co_await callImageService(runtime, "PullImage", image);
  if (!pulled) co_return pulled.error().within("pulling {}", shown);
  if (!*pulled) co_return fail(Fault::Internal, "pulling {}: the runtime names no image", shown);
  co_return fmt::format("removed {}, and pulled it as {}", shown, printable(**pulled, 256));
}

}  // namespace

Result<std::string> checkPull(const std::string& image, std::string endpoint) {
  if (image.empty() || image.size() > kLongestImageName) {
    return fail(Fault::Invalid, "\"{}\" is not an image's name", printable(image, 80));
  }
  TRY_ASSIGN(const std::string path, findRuntime(std::move(endpoint)));
  TRY_ASSIGN(Descriptor socket, connectToRuntime(path));
  return Loop().run(withTimeout(kTimeToPull, "the pull", pullAfresh(std::move(socket), image)));
}

}  // namespace postern::host
