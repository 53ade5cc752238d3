"""What several processes need to share one machine: a port to meet at, and a limit on their threads."""

import socket

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def reserve_port() -> socket.socket:
    """A socket that holds a free port. While it is open nobody else is given the port, yet rank 0 can listen on it."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    return reserved
