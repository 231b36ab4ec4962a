#include "tunnel/ssh/channel.h"

#include "base/text.h"
#include "net/send_queue.h"

namespace postern::tunnel::ssh {
namespace {

constexpr size_t kSmallWrite = 1024;
constexpr size_t kMostQueued = size_t{512} * 1024;
// Several times the window that libssh grants, which it does not enforce.
constexpr size_t kMostWithheld = size_t{8} << 20;

Channel& channelOf(void* self) { return *static_cast<Channel*>(self); }

// libssh puts "Channel opening failure: channel 43 error (2) " before sshd's own words.
Error refusal(Error error) {
  const auto parts = cut(error.message, ") ");
  if (!parts || !error.message.starts_with("Channel opening failure")) return error;
  const char* context = parts->first.ends_with("(1") ? "sshd does not permit it: " : "";
  return {error.fault, context + std::string(parts->second)};
}

}  // namespace

Channel::Channel(Connection& connection)
    : connection_(&connection), channel_(ssh_channel_new(connection.session_)) {
  if (channel_ == nullptr) throw std::bad_alloc();
  connection.channels_.insert(this);
  // Each only records what happened and wakes a task, so no other code runs inside the library.
  callbacks_.size = sizeof(callbacks_);
  callbacks_.userdata = this;
  callbacks_.channel_data_function = [](ssh_session, ssh_channel, void* data, uint32_t size,
                                        int isStderr, void* self) {
    const std::string_view bytes(static_cast<const char*>(data), size);
    return static_cast<int>(isStderr != 0 ? size : channelOf(self).offer(bytes));
  };
  callbacks_.channel_eof_function = [](ssh_session, ssh_channel, void* self) {
    channelOf(self).endReceived_ = true;
    channelOf(self).readable_.notify();
  };
  callbacks_.channel_close_function = [](ssh_session, ssh_channel, void* self) {
    channelOf(self).cut({Fault::Broken, "connection closed by peer"});
  };
  ssh_set_channel_callbacks(channel_, &callbacks_);
}

Channel::~Channel() {
  if (connection_ == nullptr) return;
  if (withheld_ > 0 && !closed_) takeWithheld();
  connection_->channels_.erase(this);
  ssh_remove_channel_callbacks(channel_, &callbacks_);
  // Freeing it says EOF, which would pass a lost connection off as a clean end.
  if (connection_->ending_) return;
  if (opening_ || !closed_) {
    connection_->abandoned_.spawn(connection_->close(channel_, opening_));
  } else {
    ssh_channel_free(channel_);
    connection_->noteActivity();
  }
}

Task<Result<>> Channel::open(HostPort target) {
  for (;;) {
    const int outcome =
        ssh_channel_open_forward(channel_, target.host.c_str(), target.port, "127.0.0.1", 0);
    opening_ = outcome == SSH_AGAIN;
    connection_->noteActivity();
    if (outcome == SSH_OK) co_return {};
    if (!opening_) {
      cut(refusal(connection_->lastError()));
      co_return closed_->within("dial {}", target.text());
    }
    co_await connection_->progress_.wait();
    if (connection_ == nullptr || connection_->ending_) {
      co_return fail(closed_->as(Fault::Unreachable));
    }
    // It may have been answered, and closed at once, with data in between.
    if (closed_) {
      opening_ = false;
      co_return {};
    }
  }
}

size_t Channel::offer(std::string_view data) {
  readable_.notify();
  if (takingWithheld_ || received_.size() >= kMostQueued) {
    withheld_ = data.size();
    if (withheld_ > kMostWithheld) connection_->hangUp("the node ignores SSH's flow control");
    return 0;
  }
  withheld_ = 0;
  received_.append(data);
  return data.size();
}

void Channel::takeWithheld() {
  std::string data(std::exchange(withheld_, 0), '\0');
  takingWithheld_ = true;
  const int count =
      ssh_channel_read_nonblocking(channel_, data.data(), static_cast<uint32_t>(data.size()), 0);
  takingWithheld_ = false;
  if (count > 0) received_.append(std::string_view(data).substr(0, static_cast<size_t>(count)));
  if (count == SSH_ERROR) connection_->hangUp(connection_->lastError().message);
  if (count == SSH_ERROR) endReceived_ = false;
  connection_->noteActivity();
}

Task<Result<Bytes>> Channel::read() {
  while (received_.empty()) {
    const bool alive = connection_ != nullptr && !connection_->ending_;
    if (withheld_ > 0 && alive) {
      takeWithheld();
      continue;
    }
    if (endReceived_ && withheld_ == 0) co_return Bytes();
    if (closed_) co_return fail(*closed_);
    co_await readable_.wait();
  }
  co_return received_.take();
}

Task<Result<>> Channel::write(Bytes bytes) {
  while (!bytes.empty()) {
    // One wait is a whole turn's, so that a small write gets its place behind a bulk one.
    if (!closed_ && connection_->hasUnsent()) co_await connection_->progress_.wait();
    if (closed_) co_return fail(*closed_);
    const size_t size = std::min<size_t>(
        {bytes.size(), ssh_channel_window_size(channel_), SendQueue::kLargestPiece});
    const bool mayWrite = size > 0 && (!connection_->hasUnsent() || bytes.size() <= kSmallWrite);
    const int count =
        mayWrite ? ssh_channel_write(channel_, bytes.view().data(), static_cast<uint32_t>(size))
                 : 0;
    connection_->noteActivity();
    if (count == SSH_ERROR) co_return fail(connection_->lastError().as(Fault::Broken));
    if (count > 0) bytes.consume(static_cast<size_t>(count));
    if (count <= 0) co_await connection_->progress_.wait();
  }
  co_return {};
}

Task<Result<>> Channel::closeWrite() {
  if (closed_) co_return fail(*closed_);
  ssh_channel_send_eof(channel_);
  connection_->noteActivity();
  co_return {};
}

Task<Error> Channel::untilUnwritable() {
  while (!closed_) co_await closing_.wait();
  co_return *closed_;
}

void Channel::cut(const Error& why) {
  if (!closed_) closed_ = why;
  readable_.notify();
  closing_.notify();
}

void Channel::detach() {
  ssh_remove_channel_callbacks(channel_, &callbacks_);
  connection_ = nullptr;
}

}  // namespace postern::tunnel::ssh
