"""The peers' names: the columns of a report, and the rivals of a target."""

DIRECT = "direct"
POSTERN = "postern"
OPENSSH = "openssh"
HAPROXY = "haproxy"
REMOTEDIALER = "remotedialer"
KUBECTL = "kubectl"
