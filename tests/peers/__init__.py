"""What stands at the far end of a tunnel: a real sshd, and clients written from the protocols."""
