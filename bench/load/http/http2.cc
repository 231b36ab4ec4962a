#include "http2.h"

#include <stdexcept>

namespace postern::load {
namespace {

constexpr int32_t kWindowSize = 1 << 30;

template <typename Result>
Result checked(Result result) {
  if (result >= 0) return result;
  throw std::runtime_error(std::string("HTTP/2: ") + nghttp2_strerror(static_cast<int>(result)));
}

std::string_view asText(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

uint8_t* asBytes(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

}  // namespace

Http2Connection::Http2Connection(const Endpoint& endpoint)
    : Connection(endpoint),
      tls_(endpoint.ca, endpoint.certificate),
      headers_{
          {":method", "GET"},       {":scheme", "https"},        {":authority", endpoint.address},
          {":path", endpoint.path}, {"accept", endpoint.accept}, {"user-agent", "postern-load"}} {
  if (!endpoint.token.empty()) headers_.emplace_back("authorization", "Bearer " + endpoint.token);
  while (!tls_.shakeHands()) {
    send(tls_.takeOutput());
    tls_.addInput(receive());
  }
  startSession();
}

void Http2Connection::startSession() {
  nghttp2_session_callbacks* callbacks = nullptr;
  checked(nghttp2_session_callbacks_new(&callbacks));
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t size, uint8_t, void* self) {
        if (asText(name, name_size) == ":status") {
          static_cast<Http2Connection*>(self)->onStatus(frame->hd.stream_id, asText(value, size));
        }
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks,
      [](nghttp2_session*, uint8_t, int32_t stream, const uint8_t* data, size_t size, void* self) {
        static_cast<Http2Connection*>(self)->onBody(stream, asText(data, size));
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(
      callbacks, [](nghttp2_session*, int32_t stream, uint32_t error, void* self) {
        static_cast<Http2Connection*>(self)->onEnd(stream, error == NGHTTP2_NO_ERROR);
        return 0;
      });
  nghttp2_session* session = nullptr;
  const int result = nghttp2_session_client_new(&session, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  checked(result);
  session_.reset(session);

  const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowSize};
  checked(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &window, 1));
  checked(nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, kWindowSize));
}

int32_t Http2Connection::queueRequest() {
  std::vector<nghttp2_nv> fields;
  fields.reserve(headers_.size());
  for (auto& [name, value] : headers_) {
    fields.push_back({asBytes(name), asBytes(value), name.size(), value.size()});
  }
  return checked(nghttp2_submit_request(session_.get(), nullptr, fields.data(), fields.size(),
                                        nullptr, nullptr));
}

std::string Http2Connection::takeOutput() {
  std::string frames;
  const uint8_t* data = nullptr;
  while (const auto size = checked(nghttp2_session_mem_send(session_.get(), &data))) {
    frames += asText(data, static_cast<size_t>(size));
  }
  tls_.encrypt(frames);
  return tls_.takeOutput();
}

void Http2Connection::parse(std::string_view input) {
  tls_.addInput(input);
  std::string frames = tls_.decrypt();
  checked(nghttp2_session_mem_recv(session_.get(), asBytes(frames), frames.size()));
}

}  // namespace postern::load
