"""The peers' names: the columns of a report, and the rivals of a target."""

DIRECT = "direct"
POSTERN = "postern"
NO_RESUME = "no-resume"
OPENSSH = "openssh"
HAPROXY = "haproxy"
REMOTEDIALER = "remotedialer"
KUBECTL = "kubectl"
