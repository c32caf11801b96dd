"""A relay on the switch between the nodes and the host, which can flip a bit on the way."""

import socket
import threading
from contextlib import suppress

from machines import ADDRESSES, SWITCH

PORT = 7700
TO_NODE, TO_HOST = "to a node", "to the host"


class Proxy:
    def __init__(self):
        self.settings = {"OMR_ADDRESS": SWITCH, "OMR_PORTS": str(PORT)}
        self.connections = 0
        self.flips = 0
        self._countdowns: dict[str, int] = {}
        self._lock = threading.Lock()
        self._listener = socket.create_server((SWITCH, PORT))
        threading.Thread(target=self._accept, daemon=True).start()

    def flip(self, direction: str, after_bytes: int) -> None:
        with self._lock:
            self._countdowns[direction] = after_bytes

    def _accept(self) -> None:
        while True:
            node, _ = self._listener.accept()
            try:
                host = socket.create_connection((ADDRESSES["host"], PORT))
            except OSError:
                node.close()
                continue
            self.connections += 1
            for source, sink, direction in ((node, host, TO_HOST), (host, node, TO_NODE)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._relay, args=(source, sink, direction), daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket, direction: str) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                sink.sendall(self._damage(data, direction))
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _damage(self, data: bytes, direction: str) -> bytes:
        with self._lock:
            offset = self._countdowns.pop(direction, None)
            if offset is None:
                return data
            if offset >= len(data):
                self._countdowns[direction] = offset - len(data)
                return data
            self.flips += 1
        return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]
