import os
import socket
import ssl
import subprocess
import traceback

import pytest

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.errors import ManagerError

LOGIN = "me:made%40up"
BASIC = "Basic bWU6bWFkZUB1cA=="


@pytest.fixture
def proxy(server):
    return server()


@pytest.fixture
def upstream(proxy):
    url = f"http://{LOGIN}@127.0.0.1:{proxy.port}"
    return Upstream(http=url, https=url)


def test_a_tunnel_goes_through_the_proxy(inside, proxy, upstream, resolved):
    box = inside(allow=("a.test",), upstream=upstream)
    assert box.get(box.connect(box.address_of("a.test"), 443), "/x").body == b"/x"
    line, headers = proxy.requests[0]
    assert (line, headers["Proxy-Authorization"]) == ("CONNECT a.test:443 HTTP/1.1", BASIC)
    assert resolved == []


def test_plain_http_is_pinned_to_the_granted_host(inside, proxy, upstream):
    box = inside(allow=("a.test",), upstream=upstream)
    client = box.connect(box.address_of("a.test"), 80)
    assert box.get(client, "/x").body == b"http://a.test/x"
    assert box.get(client, "http://other.test/y").body == b"http://a.test/y"
    assert box.get(client, "other.test:443", "CONNECT").status == 400
    assert [(h["Host"], h["Proxy-Authorization"]) for _, h in proxy.requests] == [("a.test", BASIC)] * 2


def test_a_refusal_by_the_proxy_is_named_without_the_password(inside, proxy, upstream):
    proxy.tunnel_status = 407
    box = inside(allow=("a.test",), upstream=upstream)
    response = box.get(box.connect(), "a.test:443", "CONNECT")
    assert (response.status, "407" in response.reason) == (502, True)
    assert box.relays() == [("a.test", 443, "EACCES")]
    assert "made" not in f"{response.reason} {box.events} {upstream} {upstream.proxy_for('a', tunnel=True)}"


def test_a_loopback_grant_means_this_machine(inside, origin, proxy, upstream):
    box = inside(allow=(f"localhost:{origin.port}", "*.localhost"), upstream=upstream)
    assert box.get(box.connect("127.0.0.1", origin.port), "/x").body == b"/x"
    assert box.get(box.connect(), "http://a.localhost/").status == 403
    assert proxy.requests == []


def test_an_https_proxy_must_have_a_trusted_certificate(inside, server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy.test"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    url = f"https://proxy.test:{server(context).port}"

    box = inside(allow=("a.test",), upstream=Upstream(https=url, cafile=str(cert)))
    body = os.urandom(5_000_000)
    assert box.get(box.connect(box.address_of("a.test"), 443), "/", "POST", body=body).body == body

    half_closed = box.connect(box.address_of("a.test"), 443)
    half_closed.sendall(b"GET /last HTTP/1.0\r\n\r\n")
    half_closed.shutdown(socket.SHUT_WR)
    assert half_closed.makefile("rb").read().endswith(b"/last")

    for trust in ({"authorities": cert.read_text()}, {"extra_cafile": str(cert)}, {"checks_certificate": False}):
        box = inside(allow=("a.test",), upstream=Upstream(https=url, **trust))
        assert box.get(box.connect(), "a.test:443", "CONNECT").status == 200

    other_name = url.replace("proxy.test", "other.test")
    box = inside(allow=("a.test",), upstream=Upstream(https=other_name, cafile=str(cert)))
    assert "CERTIFICATE_VERIFY_FAILED" in box.get(box.connect(), "a.test:443", "CONNECT").reason

    box = inside(allow=("a.test",), upstream=Upstream(https=url))
    assert "CERTIFICATE_VERIFY_FAILED" in box.get(box.connect(), "a.test:443", "CONNECT").reason


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [("a.corp.test", True), ("x, .CORP.test", True), ("corp.test", True), ("orp.test", False), (",.", False)],
)
def test_no_proxy_matches_whole_labels(no_proxy, direct):
    upstream = Upstream(https="http://proxy.test", no_proxy=no_proxy)
    assert (upstream.proxy_for("a.corp.test", tunnel=True) is None) == direct


@pytest.mark.parametrize("url", ["socks5://me:hush@p.test", "me:hush@p.test:80", "http://me:hush/@p.test"])
def test_other_proxies_are_refused_without_quoting_them(url):
    with pytest.raises(ManagerError, match="http://") as caught:
        Upstream(https=url)
    assert "hush" not in "".join(traceback.format_exception(caught.value))
