"""Opening a serial port, with explanations of the common errors."""

import errno
import socket
from collections.abc import Callable
from typing import Any, cast

import serial
from serial.urlhandler import protocol_socket

from evolith.errors import InputError

_BUSY_MESSAGE = "another program has it open; close any serial monitor"
_MESSAGES_BY_ERRNO = {
    errno.EBUSY: _BUSY_MESSAGE,
    errno.EAGAIN: _BUSY_MESSAGE,
    errno.EACCES: "permission denied; on Linux, join the group that owns the port (often dialout)",
    errno.ENOENT: "there is no such port; check the cable, and see `evolith doctor`",
}


class _SocketPort(protocol_socket.Serial):
    """A socket port. pyserial's delays small writes, reports at most one waiting byte and sleeps on close."""

    _socket: socket.socket

    def open(self) -> None:
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def in_waiting(self) -> int:
        return super().in_waiting and len(self._socket.recv(4096, socket.MSG_PEEK))

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


def open_port(url: str, baud: int, timeout: float) -> serial.Serial:
    """Open `url`, any that `serial_for_url` accepts, at `baud`. A write fails after `timeout` seconds."""
    scheme = url.lower().partition("://")[0]
    # pyserial's RFC 2217 client does not support a write timeout.
    write_timeout = None if scheme == "rfc2217" else timeout
    opener: Callable[..., Any] = _SocketPort if scheme == "socket" else serial.serial_for_url
    try:
        return cast(serial.Serial, opener(url, baudrate=baud, exclusive=True, write_timeout=write_timeout))
    except (OSError, ValueError, OverflowError) as error:
        cause = _MESSAGES_BY_ERRNO.get(getattr(error, "errno", 0), error)
        raise InputError(f"cannot open {url}: {cause}") from error
