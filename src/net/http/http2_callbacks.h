#pragma once

// For http2_session.cc alone.

#include <nghttp2/nghttp2.h>

#include "net/http/http2_session.h"

namespace postern::http {

// What nghttp2 calls as it parses and builds frames. Each only records what happened and wakes a
// task, so no other code runs inside the library.
struct Http2Callbacks {
  static const nghttp2_session_callbacks* table();
  static const nghttp2_data_provider* bodyProvider();

  static int onBeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* self);
  static int onHeader(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                      size_t nameSize, const uint8_t* value, size_t valueSize, uint8_t, void* self);
  static int onInvalidHeader(nghttp2_session*, const nghttp2_frame*, const uint8_t*, size_t,
                             const uint8_t*, size_t, uint8_t, void*);
  static int onData(nghttp2_session* raw, uint8_t, int32_t id, const uint8_t* data, size_t size,
                    void* self);
  static int onFrameReceived(nghttp2_session*, const nghttp2_frame* frame, void* self);
  static int onFrameSent(nghttp2_session*, const nghttp2_frame* frame, void* self);
  static int onFrameNotSent(nghttp2_session* raw, const nghttp2_frame* frame, int code, void* self);
  static int onStreamClosed(nghttp2_session*, int32_t id, uint32_t code, void* self);
  static ssize_t measureData(nghttp2_session*, int32_t id, uint8_t*, size_t room, uint32_t* flags,
                             nghttp2_data_source*, void* self);
  static int sendData(nghttp2_session*, nghttp2_frame* frame, const uint8_t* header, size_t size,
                      nghttp2_data_source*, void* self);

 private:
  static int takeField(Http2Session& session, Http2Stream& stream, Header field);
  static int resetFor(Http2Stream& stream, uint32_t code, Error why);
  static int resetAsMalformed(Http2Stream& stream);
};

}  // namespace postern::http
