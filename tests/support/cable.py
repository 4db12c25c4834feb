"""Losing a real engine without harming it."""

import socket
import threading
from contextlib import suppress


class Cable:
    """A socket that leads to the real engine until it is cut. The engine is shared, so it must not die."""

    def __init__(self, path, engine):
        self._sockets = [socket.create_server(str(path), family=socket.AF_UNIX)]
        self._engine = engine
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._sockets[0].accept()[0]:
                far = socket.socket(socket.AF_UNIX)
                far.connect(self._engine)
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
