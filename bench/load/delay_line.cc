#include "delay_line.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <queue>
#include <random>
#include <vector>

namespace postern::load {
namespace {

// The largest IP packet, and room for the offload header before it.
constexpr size_t kMaxPacketSize = 65535 + 64;

struct HeldPacket {
  Clock::time_point due;
  std::vector<std::byte> bytes;
};

}  // namespace

Descriptor openTun(const std::string& name, bool whole_segments) {
  Descriptor tun(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  if (tun.get() < 0) throwErrno("open /dev/net/tun");

  ifreq device{};
  name.copy(device.ifr_name, IFNAMSIZ - 1);
  device.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
  if (ioctl(tun.get(), TUNSETIFF, &device) != 0 ||
      ioctl(tun.get(), TUNSETOFFLOAD, whole_segments ? TUN_F_CSUM | TUN_F_TSO4 : TUN_F_CSUM) != 0) {
    throwErrno("make tun device " + name);
  }
  return tun;
}

void delayPackets(const Descriptor& from, const Descriptor& to, Clock::duration delay,
                  double loss) {
  std::mt19937 random(std::random_device{}());
  std::bernoulli_distribution isLost(loss);
  std::vector<std::byte> buffer(kMaxPacketSize);
  std::queue<HeldPacket> line;
  for (;;) {
    const auto wake = line.empty() ? Clock::now() + std::chrono::hours(1) : line.front().due;
    if (awaitReadable(from.get(), wake)) {
      const ssize_t size = read(from.get(), buffer.data(), buffer.size());
      if (size < 0) throwErrno("read a packet");
      if (isLost(random)) continue;
      line.push({.due = Clock::now() + delay, .bytes = {buffer.begin(), buffer.begin() + size}});
    }
    for (; !line.empty() && line.front().due <= Clock::now(); line.pop()) {
      const std::vector<std::byte>& bytes = line.front().bytes;
      // EIO means that the other device is not up yet.
      if (write(to.get(), bytes.data(), bytes.size()) < 0 && errno != EIO) {
        throwErrno("write a packet");
      }
    }
  }
}

}  // namespace postern::load
