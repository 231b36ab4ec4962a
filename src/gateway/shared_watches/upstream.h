#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/shared_watches/memory.h"
#include "gateway/shared_watches/read.h"
#include "kube/api.h"
#include "kube/cache/collection.h"

namespace postern::gateway::shared_watches {

// Puts one question to the API server, as Postern's own user.
class Upstream {
 public:
  struct Listed {
    kube::cache::Collection collection;
    std::vector<std::string> warnings;  // Its Warning headers.
  };
  // False to stop.
  using Observer = std::function<bool(kube::cache::Event, std::string_view frame)>;

  // The first two must outlive it.
  Upstream(kube::Api& api, Memory& memory, Question question)
      : api_(api), memory_(memory), question_(std::move(question)) {}

  // A consistent one, so that no caller can have seen a later version.
  Task<Result<Listed>> list();
  // Ends with the head, once the API server has accepted it.
  Task<Result<http::Response>> watch(uint64_t after, Duration length);
  // Until the watch ends, or the observer has had enough.
  static Task<Result<>> follow(http::Response watch, Observer observer);
  // The frames of a consistent streaming list, with the bookmark that ends it.
  Task<Result<SharedSnapshot>> streamList();

  [[nodiscard]] const Question& question() const { return question_; }

 private:
  Task<Result<http::Response>> get(std::string query);

  kube::Api& api_;
  Memory& memory_;
  Question question_;
};

}  // namespace postern::gateway::shared_watches
