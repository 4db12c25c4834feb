"""What is taken from the user's files of certificate authorities."""

import random

import pytest

from safeinstall.managers.npm.authorities import Authorities


def pem(body, kind="CERTIFICATE"):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


KEY = pem("MadeUpKey", "PRIVATE KEY")


def authorities(env=None, cafile=None, inline=""):
    return Authorities(env or {}, cafile, inline, script_options="", node_prefix="/none", store_is_default=False)


@pytest.mark.parametrize(
    "way", ["cafile", "ca", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE"]
)
def test_scripts_get_the_certificate_and_not_the_key_beside_it(tmp_path, way):
    file = tmp_path / "0a1b2c3d.0"
    file.write_text(KEY + pem("Ours") + KEY)
    settings = {
        "cafile": {"cafile": str(file)},
        "ca": {"inline": file.read_text()},
        "SSL_CERT_DIR": {"env": {way: f"/none:{tmp_path}"}},
    }

    bundle = authorities(**settings.get(way, {"env": {way: str(file)}})).for_scripts().decode()

    assert pem("Ours") in bundle
    assert "MadeUpKey" not in bundle


def test_a_folder_is_read_as_node_would_read_it(tmp_path):
    (tmp_path / "unhashed.pem").write_text(pem("Ours"))
    env = {"SSL_CERT_DIR": str(tmp_path)}
    assert pem("Ours").encode() not in authorities(env).store()
    assert pem("Ours").encode() in authorities(env | {"NODE_USE_SYSTEM_CA": "1"}).store()


def test_with_nothing_set_up_there_is_nothing_to_pass_on():
    assert (authorities().uses_store(), authorities(cafile="/none").for_scripts()) == (False, b"")


def test_no_arrangement_of_markers_lets_a_whole_key_through():
    chance = random.Random(1)
    pieces = [KEY, pem("Ours"), "-----BEGIN CERTIFICATE-----\n", "-----END CERTIFICATE-----\n", "text\n", "\ud800"]
    for _ in range(500):
        chosen = chance.choices(pieces, k=6)
        bundle = authorities(inline="".join(chosen)).for_scripts().decode()
        assert "MadeUpKey" not in bundle
        assert ("Ours" in bundle) == (pem("Ours") in chosen)
