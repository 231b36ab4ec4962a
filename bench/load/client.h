// The loads. Each one ends by itself, and throws if a stream breaks or stands still.
#pragma once

#include <cstddef>
#include <vector>

#include "protocol.h"
#include "round_trips.h"
#include "route.h"
#include "socket.h"

namespace postern::load {

// One bulk stream from the target to the client.
Transfer download(const Route& route, Window window);

// One bulk stream from the client to the target.
Transfer upload(const Route& route, Window window);

// Sends each small message as soon as the last one has come back.
RoundTrips echoInTurn(const Route& route, Window window);

// Sends a small message every `interval`, answered or not. Waiting for answers would sample a long
// stall only once, and so hide it from the percentiles.
RoundTrips echoOnSchedule(const Route& route, Window window, Clock::duration interval);

// Dials, exchanges one message and closes, one stream at a time. Returns streams per second.
double dialRate(const Route& route, Window window);

// Throws unless an answer still arrives after the client has sent end of input.
void checkHalfClose(const Route& route);

// Opens streams that both ends write to and neither reads, and pushes on them for `length`.
std::vector<Socket> stallStreams(const Route& route, size_t count, Clock::duration length);

}  // namespace postern::load
