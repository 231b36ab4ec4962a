#pragma once

#include <functional>
#include <memory>

#include "api_cache/node/question.h"
#include "api_cache/node/store.h"
#include "api_cache/node/views.h"
#include "net/stream.h"

namespace postern::api_cache {

struct WatchContext {
  Store& store;
  Views& views;
  // Ends when a watch that has no server is to end, so that its client asks again.
  std::function<Task<>()> untilWorthAsking;
};

// Passes a watch's events on, and keeps the caller's collection in step with them. With no
// `events`, or once they are cut, it is held open and says nothing. The context must outlive it.
std::unique_ptr<Source> watchBody(const WatchContext& context, Question question, Encoding encoding,
                                  std::unique_ptr<Source> events);

}  // namespace postern::api_cache
