"""QEMU's micro:bit and STM32: checks on the firmware that share no code with our own board models."""

import socket
import subprocess
from contextlib import contextmanager

import serial

from evolith.link.protocol import Frame
from evolith.model import Operation


def start_qemu_microbit(artifact):
    return _start_qemu(artifact, ["-M", "microbit", "-device", f"loader,file={artifact.name}"])


@contextmanager
def start_qemu_nucleo(artifact):
    """The Netduino's STM32F405 has the F411's USART2, as its second serial port."""
    options = [
        "-M",
        "netduinoplus2",
        "-device",
        f"loader,file={artifact.name},addr=0x08000000",
        "-serial",
        "null",
    ]
    with _start_qemu(artifact, options) as url:
        _wait_for_boot(url)
        yield url


def _wait_for_boot(url):
    """This UART drops bytes until it is set up. A request before any hello is only rejected."""
    with serial.serial_for_url(url, timeout=0.1) as port:
        for sequence in range(100):
            port.write(b"\x7e" + Frame(Operation.RESET, sequence).encode())
            if bytes([0xFF, sequence]) in port.read(1000):
                return
    raise TimeoutError("the firmware did not start under QEMU")


@contextmanager
def _start_qemu(artifact, options):
    """Boot a machine, and yield the URL of its UART."""
    # QEMU inherits a socket that already listens, so there is no race for a free port.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = ["qemu-system-arm", *options, "-display", "none", "-monitor", "none"]
        command += ["-serial", "chardev:uart"]
        command += ["-chardev", f"socket,id=uart,fd={listener.fileno()},server=on,wait=off,nodelay=on"]
        with subprocess.Popen(command, cwd=artifact.parent, pass_fds=[listener.fileno()]) as qemu:
            try:
                yield f"socket://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                qemu.kill()
