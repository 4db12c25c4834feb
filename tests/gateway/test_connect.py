import asyncio
import errno
import socket

import pytest

from safeinstall.core.gateway import connect as connecting
from safeinstall.core.gateway.connect import Endpoint, connect


@pytest.fixture
def silent():
    """An endpoint that never answers: its queue is full, so the kernel drops each new attempt."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        yield Endpoint(socket.AF_INET, full.getsockname())


def test_a_silent_address_alone_times_out(silent, monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT", 0.05)
    with pytest.raises(TimeoutError) as caught:
        asyncio.run(connect([silent]))
    assert caught.value.errno == errno.ETIMEDOUT


def test_a_silent_address_does_not_hold_up_the_next(silent, origin):
    working = Endpoint(socket.AF_INET, origin.server_address)
    with asyncio.run(connect([silent, working])) as sock:
        assert sock.getpeername() == origin.server_address


def test_one_family_cannot_use_up_all_the_attempts(origin):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unusable = [Endpoint(socket.AF_INET6, ("::ffff:127.0.0.1", closed.getsockname()[1]))] * 20
        working = Endpoint(socket.AF_INET, origin.server_address)
        with asyncio.run(connect([*unusable, working])) as sock:
            assert sock.getpeername() == origin.server_address
