#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "api_cache/node/upstream.h"
#include "api_cache/node/views.h"
#include "api_cache/node/watch_body.h"

namespace postern::api_cache {

// Online, each request goes to the server as its caller's, and the answer is kept. Offline, a read
// gets what that same caller was last given, and a write is refused, so none is ever replayed.
class Cache {
 public:
  // All must outlive it.
  Cache(Upstream& upstream, Store& store, Views& views);

  // The request has no `authorization` of its own any more.
  Task<http::Response> serve(Credentials credentials, http::Request& request);
  // That much time has passed with the link up.
  void age(Duration time);

 private:
  Caller identify(Credentials credentials);
  Task<Result<http::Response>> read(const Question& question, const http::Request& request);
  Task<Result<http::Response>> watch(const Question& question, const http::Request& request);
  Task<> catchUp(Question question, const http::Request& request);
  Task<Result<http::Response>> requestToken(const Question& question, http::Request& request);
  Task<Result<http::Response>> patchPodStatus(const Question& question, http::Request& request);
  Task<Result<http::Response>> write(const Question& question, http::Request& request);
  Task<> forgetStatusSoon(std::string podUid);
  Task<> forgetStatusesOnceOnline();

  // These give the body for the caller.
  std::string keep(const Question& question, const http::Response& response, std::string body);
  std::string keepList(const Question& question, List list, std::string body);
  void keepAnswer(const std::string& key, Duration lifetime, const http::Response& response,
                  std::string body);

  std::string answerAt(const std::string& key);
  Result<http::Response> recall(const Question& question);
  Result<http::Response> recallObject(const Question& question);
  Result<http::Response> holdWatch(const Question& question);

  Upstream& upstream_;
  Store& store_;
  Views& views_;
  WatchContext watches_;
  struct Pages {
    std::string next;
    Entry entry;
    size_t bytes = 0;
  };
  std::map<std::string, Pages> pages_;  // Of lists that have yet to end, by key.
  // Collections that it has listed by itself and could not keep. Each try costs the link a list.
  std::set<std::string> misfits_;
  Clock::time_point misfitsSince_ = Clock::now();
  PodShare podShare_;
  TaskSet background_;
};

}  // namespace postern::api_cache
