#include "net/http/http2_session.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <span>

#include "async/concurrency.h"
#include "base/scope_exit.h"
#include "net/http/http2_callbacks.h"

namespace postern::http {
namespace {

// Whatever is batched stands before the next keystroke, so on a slow link batches shrink to one
// frame.
constexpr size_t kSmallestBatch = size_t{16} * 1024;
constexpr Duration kSlowWrite = 4ms;
// Replies that a peer may cause without reading them, beyond those for its streams.
constexpr size_t kMostQueuedFrames = 1000;
constexpr Duration kTimeForLastWords = 2s;
constexpr size_t kPingSize = 8;
// The seconds since 1970 follow it.
constexpr std::string_view kMarkOfTime = "UTC";

using Field = std::pair<std::string_view, std::string_view>;

std::vector<nghttp2_nv> toFields(std::span<const Field> pseudo, const Headers& headers) {
  std::vector<nghttp2_nv> fields;
  fields.reserve(pseudo.size() + headers.size());
  const auto add = [&](std::string_view name, std::string_view value) {
    // Connections are shared between callers, whose secrets must not meet in one HPACK table. An
    // audit id never repeats, and would only push out what does.
    const bool unshared =
        name == "authorization" || name.ends_with("-password") || name == "audit-id";
    fields.push_back({const_cast<uint8_t*>(asOctets(name.data())),
                      const_cast<uint8_t*>(asOctets(value.data())), name.size(), value.size(),
                      static_cast<uint8_t>(unshared ? NGHTTP2_NV_FLAG_NO_INDEX : 0)});
  };
  for (const auto& [name, value] : pseudo) add(name, value);
  for (const Header& header : headers) add(header.name, header.value);
  return fields;
}

// nghttp2 gives each connection a 16 KiB frame buffer. DATA bypasses it, so all but its start is
// seldom touched, and need not be resident.
void* allocateSparsely(size_t size, void* /*user*/) {
  static const auto kPage = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  void* memory = std::malloc(size);
  if (size < kSmallestBatch) return memory;
  void* firstPage = memory;
  if (memory != nullptr && std::align(kPage, kPage, firstPage, size)) {
    ::madvise(firstPage, size / kPage * kPage, MADV_DONTNEED);
  }
  return memory;
}

// Past this, a head is not worth reading to its end for the sake of an answer.
size_t largestBlock(const Http2Limits& limits) { return size_t{2} * limits.largestHead; }

// The library that is installed may be newer or older than the one that this was built with.
template <typename... Values>
void setIfKnown(const char* setter, nghttp2_option* options, Values... values) {
  using Setter = void (*)(nghttp2_option*, Values...);
  if (void* found = ::dlsym(RTLD_DEFAULT, setter))
    reinterpret_cast<Setter>(found)(options, values...);
}

nghttp2_option* optionsFor(const Http2Limits& limits, bool isServer) {
  constexpr uint64_t kPlenty = std::numeric_limits<uint32_t>::max();
  nghttp2_option* options = nullptr;
  if (nghttp2_option_new(&options) != 0) throw std::bad_alloc();
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  if (limits.trustResets) nghttp2_option_set_stream_reset_rate_limit(options, kPlenty, kPlenty);
  if (!limits.compressHeaders) nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);
  if (!isServer) nghttp2_option_set_no_http_messaging(options, 1);  // ResponseRules does that.
  // Go takes a value with a space at its end, such as a pasted token.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, largestBlock(limits));
  // LongValues bounds a head's frames, and passes them on full.
  setIfKnown("nghttp2_option_set_max_continuations", options,
             largestBlock(limits) / kSmallestBatch);
  // 1.67 and 1.68 end a connection after 1,000 frames for streams that were reset, and cancelling
  // a fast download leaves that many on their way.
  constexpr int kFirstToForgiveThem = 0x014500;
  if (nghttp2_version(kFirstToForgiveThem) == nullptr) {
    setIfKnown("nghttp2_option_set_glitch_rate_limit", options, kPlenty, kPlenty);
  }
  return options;
}

std::unexpected<Error> libraryError(ssize_t code) {
  return fail(Fault::Broken, "HTTP/2: {}", nghttp2_strerror(static_cast<int>(code)));
}

}  // namespace

Http2Session::Http2Session(std::unique_ptr<Stream> transport, const Http2Limits& limits,
                           Acceptor acceptor)
    : transport_(std::move(transport)),
      limits_(limits),
      acceptor_(std::move(acceptor)),
      windowBudget_(limits.windowBudget),
      longValues_(acceptor_ ? NGHTTP2_CLIENT_MAGIC_LEN : 0, largestBlock(limits)) {
  nghttp2_option* options = optionsFor(limits, /*isServer=*/acceptor_ != nullptr);
  nghttp2_mem allocator{
      .malloc = allocateSparsely,
      .free = [](void* memory, void*) { std::free(memory); },
      .calloc = [](size_t count, size_t size, void*) { return std::calloc(count, size); },
      .realloc =
          [](void* memory, size_t size, void*) {
            return memory == nullptr ? allocateSparsely(size, nullptr) : std::realloc(memory, size);
          }};
  const auto create = acceptor_ ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
  const int created = create(&session_, Http2Callbacks::table(), this, options, &allocator);
  nghttp2_option_del(options);
  if (created != 0) throw std::bad_alloc();

  const std::array<nghttp2_settings_entry, 5> settings{{
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits.streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, limits.firstWindow},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, limits.largestHead},
      {kOwnSetting, limits.ownSetting},
  }};
  nghttp2_submit_settings(session_, 0, settings.data(),
                          settings.size() - (limits.ownSetting == 0 ? 1 : 0));
  nghttp2_session_set_local_window_size(session_, 0, 0, 1 << 30);
}

Http2Session::~Http2Session() {
  closeStreams(ending_.value_or(Error{Fault::Broken, "the connection was closed"}));
  for (const auto& [id, stream] : streams_) stream->session_ = nullptr;
  progressed_.notify();
  nghttp2_session_del(session_);
}

Task<Error> Http2Session::run() {
  noteEnd(co_await race(readFrames(), writeFrames(), watchPeer()));
  closeStreams(*ending_);
  co_return *ending_;
}

Task<Error> Http2Session::readFrames() {
  for (;;) {
    const auto bytes = co_await transport_->read();
    if (!bytes) co_return bytes.error();
    if (bytes->empty()) {
      co_await Loop::current().nextTurn();  // For a GOAWAY that its last frames have earned.
      co_return Error{Fault::Broken, "connection closed by peer"};
    }
    lastHeard_ = Clock::now();
    roundTrip_.noteTraffic(bytes->size());
    if (const Result<> taken = receive(bytes->view()); !taken) {
      if (taken.error().fault != Fault::TooLarge) co_return taken.error();
      shutDown(taken.error().message);
      co_await forever();  // The session ends by itself, once it has said so.
    }
    handOverStreams();
    sendable_.notify();
  }
}

Result<> Http2Session::receive(std::string_view input) {
  while (!input.empty()) {
    TRY_ASSIGN(const std::string_view frames, longValues_.pass(input));
    if (frames.empty()) continue;
    const ssize_t used = nghttp2_session_mem_recv(session_, asOctets(frames.data()), frames.size());
    if (used < 0) return libraryError(used);
  }
  longValues_.forgetPassed();
  if (nghttp2_session_get_outbound_queue_size(session_) >
      kMostQueuedFrames + size_t{4} * limits_.streams) {
    return fail(Fault::Broken, "the peer sends frames and does not read the replies");
  }
  return {};
}

void Http2Session::handOverStreams() {
  size_t unfinished = longValues_.bytesHeld();
  for (auto& stream : std::exchange(arriving_, {})) {
    if (stream->closed_) continue;
    if (stream->headReceived_) {
      acceptor_(std::move(stream));
    } else {
      unfinished += stream->headHeld_;
      arriving_.push_back(std::move(stream));
    }
  }
  if (std::exchange(unfinishedHead_, unfinished) != unfinished) transport_->noteHeld(unfinished);
}

Task<Error> Http2Session::writeFrames() {
  while (nghttp2_session_want_read(session_) != 0 || nghttp2_session_want_write(session_) != 0) {
    auto batch = collectFrames();
    if (!batch) co_return batch.error();
    if (batch->empty()) {
      co_await sendable_.wait();
      // Whatever else this turn has to send then shares the record and the system call.
      co_await Loop::current().afterOthers();
      continue;
    }
    roundTrip_.noteTraffic(batch->size());
    lastSent_ = Clock::now();
    const bool full = batch->size() >= batchLimit_;
    const auto start = Clock::now();
    // A peer that is gone may have said why, so the reader gets to end the session.
    if (!co_await transport_->write(*std::move(batch))) break;
    const Duration took = Clock::now() - start;
    if (took > kSlowWrite) {
      batchLimit_ = std::max(batchLimit_ / 2, kSmallestBatch);
    } else if (full && took < kSlowWrite / 4) {
      batchLimit_ = std::min(batchLimit_ + kSmallestBatch / 4, Bytes::kBatch);
    }
  }
  if (ending_) closeStreams(*ending_);
  std::ignore = co_await transport_->closeWrite();
  co_await sleepFor(kTimeForLastWords);
  co_return Error{Fault::Broken, "the connection was closed"};
}

Result<Bytes> Http2Session::collectFrames() {
  if (nghttp2_session_want_write(session_) == 0) return Bytes();
  batch_ = Bytes::withCapacity(Bytes::kBatch);
  while (batch_.size() < batchLimit_) {
    const uint8_t* frame = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &frame);
    if (size < 0) return libraryError(size);
    if (size == 0) break;
    batch_.append(asText(frame, static_cast<size_t>(size)));
  }
  batch_.shrink();
  return std::move(batch_);
}

Task<Error> Http2Session::watchPeer() {
  for (std::optional<uint64_t> carried;;) {
    // A peer that does not read its GOAWAY cannot keep the connection by that.
    if (shutDown_) co_return ending_.value();
    const auto now = Clock::now();
    if (now - lastHeard_ >= limits_.silence) {
      co_return Error{Fault::Timeout, "the peer was silent for " + formatDuration(limits_.silence)};
    }
    if (!streams_.empty() && arriving_.empty()) lastBusy_ = now;
    if (limits_.idleness > 0s && streams_.size() == arriving_.size() &&
        now - lastBusy_ >= limits_.idleness) {
      shutDown("the connection was idle");
    }
    // The side that only receives must be heard too.
    const Duration untilQuiet = std::min(lastHeard_, lastSent_) + limits_.quiet - now;
    const bool pings = std::exchange(carried, dataCarried_) != dataCarried_ || untilQuiet <= 0s;
    if (pings) ping();
    Timer timer(std::min({limits_.pingInterval, pings ? limits_.pingInterval : untilQuiet,
                          lastHeard_ + limits_.silence - now + 10ms}));
    pingDue_ = &timer.elapsed;
    const ScopeExit forget([this] { pingDue_ = nullptr; });
    co_await timer.elapsed.wait();
  }
}

void Http2Session::limitSilence(Duration silence) {
  if (silence >= limits_.silence) return;
  limits_.silence = silence;
  limits_.pingInterval = std::min(limits_.pingInterval, silence * 2 / 5);
  if (pingDue_ != nullptr) pingDue_->notify();
}

Task<> Http2Session::untilEndedStreamsAreRead() {
  const auto hasEnded = [](const auto& entry) {
    return entry.second->endSent_ && entry.second->endReceived_;
  };
  while (std::ranges::any_of(streams_, hasEnded)) co_await progressed_.wait();
}

Task<> Http2Session::abortOverdueStreams() {
  for (;;) {
    const auto now = Clock::now();
    nextDeadline_ = now + 1h;
    for (const auto& [id, stream] : streams_) {
      if (stream->deadline_ <= now) {
        stream->cancel({Fault::Timeout, "the response was not taken in time"});
      } else {
        nextDeadline_ = std::min(nextDeadline_, stream->deadline_);
      }
    }
    co_await Unless(deadlineCameCloser_, then<bool>(sleepFor(nextDeadline_ - now), true));
  }
}

void Http2Session::noteDeadline(Clock::time_point deadline) {
  if (deadline >= nextDeadline_) return;
  nextDeadline_ = deadline;
  deadlineCameCloser_.notify();
}

void Http2Session::retire() {
  if (retirement_ != Retirement::None || shutDown_) return;
  retirement_ = acceptor_ ? Retirement::Announced : Retirement::Final;
  if (isSpent()) ping();
  if (!acceptor_) return;
  // In two steps, so that the requests that are on their way are still served. RFC 9113, 6.8.
  nghttp2_submit_shutdown_notice(session_);
  sendable_.notify();
}

// It ends at the answer to a ping, which shows that the server has all that was sent before.
bool Http2Session::isSpent() const {
  return !acceptor_ && retirement_ == Retirement::Final && streams_.empty() && !ending_;
}

void Http2Session::ping() {
  ++pingsSent_;
  roundTrip_.notePing(Clock::now());
  std::string payload(kPingSize, '\0');
  if (limits_.tellsTime) {
    const int64_t now = wallNow().time_since_epoch().count();
    payload = kMarkOfTime;
    for (int shift = 32; shift >= 0; shift -= 8) payload += static_cast<char>(now >> shift);
  }
  nghttp2_submit_ping(session_, 0, asOctets(payload.data()));
  sendable_.notify();
}

void Http2Session::noteCarried(Http2Stream* stream, size_t size) {
  if (stream != nullptr) stream->carried_ += size;
  (stream != nullptr && stream->isBackground_ ? backgroundCarried_ : dataCarried_) += size;
}

void Http2Session::notePing(std::string_view payload) {
  if (!payload.starts_with(kMarkOfTime)) return;
  int64_t time = 0;
  for (const char octet : payload.substr(kMarkOfTime.size()))
    time = (time << 8) | static_cast<uint8_t>(octet);
  clockOfPeerAhead_ = WallTime(time * 1s) - wallNow();
  progressed_.notify();
}

void Http2Session::notePong() {
  ++pingsAnswered_;
  progressed_.notify();
  if (isSpent() && pingsAnswered_ >= pingsSent_) return shutDown("the connection was retired");
  if (retirement_ == Retirement::Announced) {
    retirement_ = Retirement::Final;
    nghttp2_submit_goaway(session_, 0, nghttp2_session_get_last_proc_stream_id(session_),
                          NGHTTP2_NO_ERROR, nullptr, 0);
  }
  if (!roundTrip_.notePong(Clock::now()) || limits_.extraPings == 0) return;
  --limits_.extraPings;
  ping();
}

void Http2Session::noteSettings(uint32_t ownSetting) {
  if (ownSettingOfPeer_) return;
  ownSettingOfPeer_ = ownSetting;
  progressed_.notify();
}

void Http2Session::noteEnd(Error why) {
  if (!ending_) ending_ = std::move(why);
}

void Http2Session::closeStreams(const Error& why) {
  for (const auto& [id, stream] : streams_) stream->close(why);
}

void Http2Session::shutDown(std::string reason) {
  if (std::exchange(shutDown_, true)) return;
  // A client sends again whatever lies beyond the stream that a GOAWAY names.
  nghttp2_submit_goaway(session_, 0, nghttp2_session_get_last_proc_stream_id(session_),
                        NGHTTP2_NO_ERROR, asOctets(reason.data()), reason.size());
  nghttp2_session_terminate_session(session_, NGHTTP2_NO_ERROR);
  ending_ = Error{Fault::Broken, std::move(reason)};
  closeStreams(*ending_);
  sendable_.notify();
}

bool Http2Session::canOpen() const {
  const uint32_t allowed =
      nghttp2_session_get_remote_settings(session_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return !ending_ && retirement_ == Retirement::None &&
         streams_.size() < std::min(allowed, limits_.streams);
}

Result<std::unique_ptr<Http2Stream>> Http2Session::open(const RequestHead& head, bool last) {
  if (ending_) return fail(*ending_);
  if (streams_.size() >= limits_.streams) {
    const Error full{Fault::Busy,
                     fmt::format("the connection is at its limit of {} streams", limits_.streams)};
    return fail(full.with(Retry::Safe));
  }
  const bool connect = head.method == "CONNECT";
  const std::array<Field, 4> pseudo{{{":method", head.method},
                                     {":authority", connect ? head.target : head.authority},
                                     {":scheme", "https"},
                                     {":path", head.target}}};
  const auto fields = toFields(std::span(pseudo).first(connect ? 2 : 4), head.headers);
  const int32_t id =
      nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(),
                             last ? nullptr : Http2Callbacks::bodyProvider(), nullptr);
  if (id == NGHTTP2_ERR_STREAM_ID_NOT_AVAILABLE) shutDown("the connection ran out of stream ids");
  if (id < 0) return libraryError(id);
  sendable_.notify();
  auto stream = std::make_unique<Http2Stream>(*this, id);
  stream->rules_.noteMethod(head.method);
  return stream;
}

Result<> Http2Session::respond(Http2Stream& stream, const Response& response, bool last) {
  if (response.lastOnConnection) retire();
  const std::string status = std::to_string(response.status);
  const std::array<Field, 1> pseudo{{{":status", status}}};
  const auto fields = toFields(pseudo, response.headers);
  const int code = nghttp2_submit_response(session_, stream.id_, fields.data(), fields.size(),
                                           last ? nullptr : Http2Callbacks::bodyProvider());
  if (code != 0) return libraryError(code);
  sendable_.notify();
  return {};
}

void Http2Session::sendTrailers(const Http2Stream& stream) {
  const auto fields = toFields({}, *stream.trailers_);
  nghttp2_submit_trailer(session_, stream.id_, fields.data(), fields.size());
}

void Http2Session::resumeSending(Http2Stream& stream) {
  nghttp2_session_resume_data(session_, stream.id_);
  sendable_.notify();
}

void Http2Session::grantCredit(Http2Stream& stream, size_t consumed) {
  const uint32_t credit =
      stream.window_.consume(static_cast<uint32_t>(consumed), stream.received_.size(), Clock::now(),
                             roundTrip_.unloaded(), windowBudget_);
  if (credit == 0) return;
  nghttp2_submit_window_update(session_, 0, stream.id_, static_cast<int32_t>(credit));
  sendable_.notify();
}

void Http2Session::forget(Http2Stream& stream) {
  streams_.erase(stream.id_);
  if (stream.isBackground_) --backgroundStreams_;
  progressed_.notify();
  if (streams_.empty()) streams_ = decltype(streams_)();  // An idle tunnel keeps no buckets.
  windowBudget_ += stream.window_.grown();
  headBytes_ -= stream.headHeld_;
  if (stream.headReceived_) lastBusy_ = Clock::now();
  if (!stream.closed_) reset(stream);
  if (isSpent()) ping();
}

void Http2Session::reset(Http2Stream& stream) {
  // A server that has answered in full only asks the client to stop sending.
  const bool answered = acceptor_ && stream.endSent_;
  nghttp2_submit_rst_stream(session_, 0, stream.id_, answered ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
  sendable_.notify();
}

Http2Stream* Http2Session::find(int32_t id) const {
  const auto found = streams_.find(id);
  return found != streams_.end() ? found->second : nullptr;
}

}  // namespace postern::http
