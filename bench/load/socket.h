// Blocking sockets. Every failure throws, since a broken stream makes its measurement worthless.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace postern::load {

using Clock = std::chrono::steady_clock;

// Throws std::system_error from errno.
[[noreturn]] void throwErrno(std::string_view action);

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

class Socket {
 public:
  // `address` is IP:PORT or the absolute path of a Unix socket. Any later call that makes no
  // progress for `patience` fails, so that a stuck tunnel cannot hang a run.
  static Socket connect(const std::string& address, std::chrono::seconds patience);

  explicit Socket(Descriptor fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  void setPatience(std::chrono::seconds patience) const;

  // Returns 0 at end of input.
  [[nodiscard]] size_t read(std::span<std::byte> buffer) const;
  void readExactly(std::span<std::byte> buffer) const;
  void write(std::span<const std::byte> bytes) const;
  // Writes what fits without waiting. False if nothing did.
  bool offer(std::span<const std::byte> bytes) const;

  // Both ends are this program on one machine, so values travel as they lie in memory.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void send(const T& value) const {
    write(std::as_bytes(std::span(&value, 1)));
  }

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] T receive() const {
    T value{};
    readExactly(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  // False if `deadline` came first.
  [[nodiscard]] bool awaitInput(Clock::time_point deadline) const;
  [[nodiscard]] bool awaitRoom(Clock::time_point deadline) const;

  // Sends end of input, and ends another thread's wait for room.
  void closeWrite() const;

 private:
  Descriptor fd_;
};

class Listener {
 public:
  // `address` is IP:PORT; port 0 takes a free one.
  explicit Listener(const std::string& address);

  [[nodiscard]] uint16_t port() const;
  [[nodiscard]] Socket accept() const;

 private:
  Descriptor fd_;
};

// False if `deadline` came before `fd` had something to read.
[[nodiscard]] bool awaitReadable(int fd, Clock::time_point deadline);

}  // namespace postern::load
