// postern-swarm --server URL --token-file FILE --count N [more of options.h]
#include <sys/resource.h>

#include <span>

#include "swarm.h"

int main(int argc, char** argv) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return postern::swarm::run(postern::swarm::flagsIn(std::span(argv + 1, argv + argc)));
}
