#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "net/http/message.h"

namespace postern::kube {

// A Kubernetes Status object, which kubectl prints well. The status line has the cause too.
// `reason` takes the place of the fault's usual one.
http::Response statusResponse(const Error& error, std::optional<json::Object> details = {},
                              std::string_view reason = {});

http::Response jsonResponse(const json::Value& value);

// The error in a response that is not a success: a Status object's message, or the body's text,
// with the Cause that those words name.
Error errorIn(const http::Response& response, std::string_view body);

// The body of a success, or the error in anything else.
Task<Result<std::string>> bodyOfSuccess(Task<Result<http::Response>> exchange, size_t limit);

}  // namespace postern::kube
