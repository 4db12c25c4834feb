"""Which values and files count as secrets, and what a script is shown in their place."""

import json
import os
import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from safeinstall.core import key
from safeinstall.core.access.manifests import redacted_manifest
from safeinstall.core.access.secrets import ProjectSecrets
from safeinstall.core.private_keys import key_content
from safeinstall.core.redactor import Redactor
from safeinstall.core.secret_values import argument_secrets, granted_secrets, may_hold_secret
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy
from safeinstall.policy.places import Places

TOKEN = "made-up-0a1b2c3d4e"


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv(key.KEY_VARIABLE, raising=False)


# Values


@pytest.mark.parametrize(
    "variable",
    [
        "ACME=disabled",
        "ACME=v22.11.0",
        "ACME=1.0.0-beta.2",
        "ACME=2.4.0-beta.1.2",
        "ACME=1263111",
        "ACME=linux-x64",
        "ACME=downloads.example.org:8443",
        "ACME=127.0.0.1:8080",
        "ACME=~/.cache/acme",
        "ACME=/nix/store/0a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d-tool/bin",
        "ACME=https://0a1b2c3d4e5f6a7b.cdn.example/electron-builder-binaries/v33.4.11/?path=linux",
        "ACME=ssh://deployer@git.example/team/repo",
        "ACME_TARGETS=debian-openssl-3.0.x,linux-musl-arm64-openssl-3.0.x",
        "ACME_KEY_FILE=keys/deploy.pem",
        "CFLAGS=-O2 -DSQLITE_DEFAULT_FOREIGN_KEYS=1 -I/nix/store/0a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d/include",
        "PWD=/Users/me/app",
    ],
)
def test_an_ordinary_value_is_no_secret_even_when_granted(variable):
    assert granted_secrets(*variable.split("=", 1)) == set()


@pytest.mark.parametrize(
    ("variable", "secret"),
    [
        (f"ACME={TOKEN}", TOKEN),
        ("ACME=hunter2", "hunter2"),
        ("ACME=four-quite-plain-words", "four-quite-plain-words"),
        ("ACME=/K7MDENG/bPxRfiCY", "/K7MDENG/bPxRfiCY"),
        ("ACME_PASSWORD=swordfish", "swordfish"),
        ("NO_REPLY_PASSWORD=swordfish", "swordfish"),
        (f"ACME_SECRET=/k3f9x/{TOKEN}", f"/k3f9x/{TOKEN}"),
        ('ACME={"user": "me", "password": "swordfish"}', "swordfish"),
        ("ACME_PIN=483920", "483920"),
        (f"ACME_VERSION={TOKEN}", TOKEN),
        (f"ACME=Bearer {TOKEN}", TOKEN),
        ("ACME=Server=db;Password=swordfish", "swordfish"),
        ("ACME=postgres://me:sword%2Ffish@db.example/app", "sword/fish"),
        ("ACME=postgres://me:sword/fish@db.example/app", "sword/fish"),
        (f"ACME=https://{TOKEN}:x-oauth-basic@git.example/", TOKEN),
        ("ACME=https://files.example/?v=1&token=swordfish", "swordfish"),
        (f"ACME=https://hooks.example/services/{TOKEN}", TOKEN),
    ],
)
def test_any_other_granted_value_is_a_secret(variable, secret):
    assert secret in granted_secrets(*variable.split("=", 1))


def test_nearly_every_generated_token_is_seen_in_an_address():
    chance = random.Random(3)
    tokens = ["".join(chance.choices(string.ascii_letters + string.digits, k=20)) for _ in range(500)]
    seen = [token for token in tokens if may_hold_secret("ACME_MIRROR", f"https://files.example/{token}/raw/")]
    assert len(seen) >= 480


@pytest.mark.parametrize(
    ("variable", "may_hold"),
    [
        ("ACME_MIRROR=https://files.example/better-sqlite3-binaries/@scope/", False),
        ("CC=x86_64-w64-mingw32-gcc", False),
        ("MAKEFLAGS=-j4 --jobserver-auth=fifo:/tmp/GMfifo1234", False),
        (f"CXXFLAGS=-DGIT_SHA={'0a1b2c3d' * 5} -DLICENSE_KEY_CHECK=disabled", False),
        (f"CXXFLAGS=-DACME_TOKEN={TOKEN}", True),
        ("ACME_MIRROR=https://files.example/?t=x", True),
        ("ACME_MIRROR=me:word@files.example/", True),
        (f"ACME_MIRROR=files.example/{TOKEN}/", True),
        ("CYPRESS_DOWNLOAD_TOKEN=swordfish", True),
        (f"{TOKEN}_MIRROR=1", True),
    ],
)
def test_which_usually_harmless_variables_may_hold_a_secret(variable, may_hold):
    assert may_hold_secret(*variable.split("=", 1)) is may_hold


def test_a_command_lines_secrets_are_flags_and_logins_but_not_commits():
    commit = "0a1b2c3d" * 5
    args = ["install", "--otp", "483920", f"git+https://me:swordfish@git.example/{commit}.git#{commit}", "--save"]
    assert argument_secrets(args) == {"483920", "swordfish"}


def test_a_password_that_is_a_plain_word_is_masked_only_where_it_stands_alone():
    redactor = Redactor(["postgres", TOKEN])
    assert redactor.text("psql --password postgres src/postgres/a.js") == "psql --password *** src/postgres/a.js"
    assert redactor.text(f"src/{TOKEN}/a.js") == "src/***/a.js"
    assert redactor.package(Package("postgres", "1.0.0")).name == "postgres"
    assert not redactor.without_plain_words.holds_secret("npm_package_name=postgres")
    assert redactor.without_plain_words.holds_secret(f"npm_package_name={TOKEN}")


# Manifests


@pytest.mark.parametrize(
    "text",
    [
        '{"dependencies": {"a": "git+https://me:swordfish@git.example/a.git"}}',
        '{"overrides": {"a": {"b": "https://swordfish@files.example/b.tgz"}}}',
        '{"resolved": "https://files.example/a.tgz?token=swordfish"}',
        '{"repository": "https:\\/\\/me:swordfish@git.example\\/a.git"}',
        '{"publishConfig": {"//packages.example/:_authToken": "swordfish"}}',
        '{"scripts": {"release": "npm publish --_authToken=swordfish"}}',
        f'\ufeff{{"resolved": "https://packages.example/{TOKEN}/a.tgz"}}',
    ],
)
def test_a_manifest_loses_its_logins_and_stays_json(text):
    shown = redacted_manifest(text.encode(), Redactor([TOKEN])).decode()
    assert "swordfish" not in shown
    assert TOKEN not in shown
    assert json.loads(shown).keys() == json.loads(text.encode()).keys()


def test_a_manifest_without_logins_is_shown_byte_for_byte():
    text = b'{\t"a": "git+ssh://git@git.example/a.git", "next-auth": "4", "author": "J\\u00f6 <j@a.example>"}'
    assert redacted_manifest(text, Redactor([TOKEN])) == text


# Key files

PRIVATE = "-----BEGIN EC PRIVATE KEY-----\nbWFkZSB1cA==\n-----END EC PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbWFkZSB1cA==\n-----END CERTIFICATE-----\n"
PUBLIC = CERTIFICATE.replace("CERTIFICATE", "PUBLIC KEY")
BLANK = {
    "id_dsa": "made up",
    "id_rsa_deploy": "made up",
    "id_work": PRIVATE,
    "master.key": "0a1b2c3d",
    "SERVER.KEY": "made up",
    "server.key.bak": PRIVATE,
    "chain.pem": CERTIFICATE * 500 + PRIVATE,
    "described.pem": f"Exported on Monday\n{CERTIFICATE}{PRIVATE}",
    "exported.crt": f"Bag Attributes\n  friendlyName: a\n{PRIVATE}",
    "signing.asc": PRIVATE.replace("EC PRIVATE KEY", "PGP PRIVATE KEY BLOCK"),
    "keys.txt": "# created: today\nAGE-SECRET-KEY-1MADEUP\n",
    "key.der": "\x30\x77\x02\x01\x01made up",
    "marked.txt": f"\xef\xbb\xbf{PRIVATE}",
    "printed.txt": f"Private-Key: (256 bit)\npriv:\n{PRIVATE}",
    "bundle.crt": f"subject=CN = a\n{CERTIFICATE}{PRIVATE}",
    "locked.der": "\x30\x81\xec\x30\x57\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d",
    "signing.gpg": "\x94\x58\x04made up",
    "app-0a1b2c.json": json.dumps({"type": "service_account", "private_key": PRIVATE}),
    "signing.jwk": json.dumps({"kty": "EC", "d": "made up"}),
    **{f"store.{ending}": "made up" for ending in ("p12", "pfx", "jks", "keystore", "ppk", "p8")},
}
READABLE = {
    "ca-bundle.pem": f"## Authorities\n\nSome Root\n====\n{CERTIFICATE * 500}",
    "public.key": PUBLIC,
    "binary.key": "\x30\x82\x01\x22\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01",
    "repository.key": "\x98\x33\x04made up",
    "id_rsa.pub": "ssh-rsa AAAA",
    "id_generator.js": "export default 1",
    "id_rsa_parser.ts": f"const sample = `\n{PRIVATE}`",
    "id_map": "1 2",
    "NOTES": f"A key looks like this:\n{PRIVATE}",
    "server.key.example": PRIVATE,
    "public.jwk": json.dumps({"kty": "EC", "x": "made up"}),
    "tsconfig.json": "{}",
}


@pytest.fixture
def is_blank(tmp_path):
    secrets = ProjectSecrets(Places(str(tmp_path), "/home/u", ""), load_policy(None), {}, {}, key_content)
    return lambda name: secrets.is_blank(f"{tmp_path}/{name}")


@pytest.mark.parametrize("name", [*BLANK, *READABLE])
def test_private_keys_read_as_empty_and_their_lookalikes_do_not(name, tmp_path, is_blank):
    (tmp_path / name).write_text((BLANK | READABLE)[name], encoding="latin-1")
    assert is_blank(name) is (name in BLANK)


def test_only_a_plain_file_is_looked_into(tmp_path, is_blank):
    (tmp_path / "themes.key").mkdir()
    os.mkfifo(tmp_path / "pipe.key")
    assert not is_blank("themes.key")
    assert not is_blank("pipe.key")


# Our own key


def test_threads_that_all_find_no_key_agree_on_one(monkeypatch):
    """Each thread waits with its key written until all have theirs, which is the worst order."""
    threads = 4
    all_have_written = threading.Barrier(threads, timeout=60)
    link = os.link

    def link_together(source, target):
        all_have_written.wait()
        link(source, target)

    monkeypatch.setattr(os, "link", link_together)
    with ThreadPoolExecutor(threads) as pool:
        keys = [future.result() for future in [pool.submit(key.load_key) for _ in range(threads)]]

    assert set(keys) == {key.load_key()}
    assert [path.name for path in key.state_dir().glob("*key*")] == ["key"]


@pytest.mark.parametrize(
    "flag", ["-DNAME=VALUE", '-DNAME="VALUE"', r"-DNAME=\"VALUE\"", "-DNAME='\"VALUE\"'", "'-DNAME=VALUE'"]
)
def test_a_token_in_a_compilers_flags_is_withheld_however_it_is_quoted(flag):
    flags = "-O2 " + flag.replace("VALUE", "Zq8Xv3Lm9Tk2Wb7Rn4Yc")
    assert may_hold_secret("CXXFLAGS", flags.replace("NAME", "API_TOKEN"))
    assert not may_hold_secret("CXXFLAGS", flags.replace("NAME", "COMMIT"))
