#!/bin/sh
# An upgrade leaves the units running until the new program is in place.
set -e
[ "$1" = remove ] || exit 0
if [ -d /run/systemd/system ]; then
  deb-systemd-invoke stop postern-control-plane.service postern-server.service postern-agent.service || true
fi
if command -v systemctl >/dev/null; then
  systemctl --quiet disable postern-control-plane.service postern-server.service \
    postern-agent.service || true
fi
