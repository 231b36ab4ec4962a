#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace postern {

// Sends at once, and keeps little queued in the kernel: whatever waits there is ahead of the next
// keystroke, and hides a stalled reader from the flow control above. Accepted sockets inherit this
// from their listener.
void tuneForLatency(int socket);

// Finds, in about a minute, a peer that vanished while its stream was silent. Inherited too.
void keepAlive(int socket);

// In place of that: probes after two seconds of silence and then each second, but gives up no
// sooner than a tunnel's pings do.
void probeOften(int socket);

// Whether the last two retransmissions, or the last two probes, got no answer.
bool goesUnanswered(int socket);

// Lets a fast link over a distance queue a few milliseconds' worth, so that it does not run dry
// whenever the loop is late.
void fitQueueToLink(int socket);

// Whether more than two thirds of the send buffer are taken. The socket then takes more, but does
// not count as writable. Since little is left unsent, only a long fast link fills it that far.
bool isSendBufferNearlyFull(int socket);

// Keeps TCP's segments to this size. Before connecting, so that the peer is told and does so too.
void limitSegments(int socket, int largest);

// The socket counts as readable only with this much input, or its end.
void setReadMark(int socket, int bytes);

bool hasUnacknowledged(int socket);
// As Stream::ipBytes().
uint64_t ipBytesOf(int socket);

// How long ago the peer last sent anything, or else connected.
Duration timeSinceInput(int socket);

// The connections that a listening socket has yet to accept.
size_t backlogOf(int listener);

// Whether closing the socket resets the connection, and drops what is unsent.
void resetOnClose(int socket, bool resets = true);

}  // namespace postern
