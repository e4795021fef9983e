"""Messages between the profiled program and its helper."""

import pickle
import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LENGTH = struct.Struct("=Q")
_LOOK_MS = 100
_PIECE_BYTES = 1 << 20


class Channel:
    """Unlike multiprocessing's, it raises no SIGPIPE, and half a message can't block it for ever.

    While it waits it calls `check_peer` now and then, which may raise.
    """

    def __init__(self, descriptor: int, check_peer: Callable[[], None] = lambda: None) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._check_peer = check_peer

    def send(self, message: object) -> None:
        content = pickle.dumps(message)
        rest = memoryview(_LENGTH.pack(len(content)) + content)
        while rest:
            self._wait_until(select.POLLOUT)
            with suppress(BlockingIOError):
                rest = rest[self._socket.send(rest, socket.MSG_NOSIGNAL) :]

    def receive(self) -> Any:
        """Raises EOFError or ConnectionError once the other end is closed."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def close(self) -> None:
        # A forked child may hold this end open, so closing it is not enough.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _read(self, length: int) -> bytearray:
        content = bytearray()
        while len(content) < length:
            self._wait_until(select.POLLIN)
            piece = self._socket.recv(min(length - len(content), _PIECE_BYTES))
            if not piece:
                raise EOFError
            content += piece
        return content

    def _wait_until(self, event: int) -> None:
        poller = select.poll()
        poller.register(self._socket, event)
        while not poller.poll(_LOOK_MS):
            self._check_peer()
