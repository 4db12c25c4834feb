import pytest

from safeinstall.policy.findings import Package
from safeinstall.policy.match import host_denied, host_matches, package_denied, package_matches, split_host

GIT = "git+ssh://git@git.example/a/b.git"


@pytest.mark.parametrize(
    ("pattern", "host", "port", "granted", "denied"),
    [
        ("a.example", "a.example", 443, True, True),
        ("a.example", "a.example", 80, True, True),
        ("a.example", "a.example", 22, False, True),
        ("A.example.", "a.EXAMPLE..", None, True, True),
        ("a.example", "b.a.example", 443, False, False),
        ("a.example:8080", "a.example", None, True, True),
        ("a.example:8080", "a.example", 8080, True, True),
        ("a.example:8080", "a.example", 443, False, False),
        ("a.example:*", "a.example", 22, True, True),
        ("*.a.example", "c.b.a.example", 443, True, True),
        ("*.a.example", "a.example", 443, False, False),
        ("*.a.example", "nota.example", 443, False, False),
        ("*", "a.example", 22, False, True),
        ("[2001:DB8::1]:81", "2001:db8:0:0:0:0:0:1", 81, True, True),
        ("2001:db8::1", "[2001:db8::1]", 443, True, True),
        ("192.0.2.1", "::ffff:192.0.2.1", 443, True, True),
    ],
)
def test_hosts(pattern, host, port, granted, denied):
    assert host_matches(iter([pattern]), host, port) is granted
    assert host_denied(iter([pattern]), host, port) is denied


def test_split_host():
    patterns = ["A.example.:81", "a.example:*", "[::1]:81", "::1"]
    assert [split_host(p) for p in patterns] == [
        ("a.example", 81),
        ("a.example", None),
        ("::1", 81),
        ("::1", None),
    ]


@pytest.mark.parametrize(
    ("selector", "package", "granted", "denied"),
    [
        ("a", Package("a", "1.0.0-rc.1"), True, True),
        ("a", Package("ab", "1.0.0"), False, False),
        ("a", Package("@s/a", "1.0.0"), False, False),
        ("a@>1", Package("a", "2.0.0"), True, True),
        ("@s/a@^1.2 || 3.x", Package("@s/a", "3.1.0"), True, True),
        ("a@^1.2", Package("a", "2.0.0"), False, False),
        ("a@^1.2", Package("a", "1.3.0-rc.1"), False, True),
        ("a@^1.2", Package("a", "nonsense"), False, True),
        ("@s/*", Package("@s/a", "1.0.0"), True, True),
        ("@s/*", Package("@st/a", "1.0.0"), False, False),
        ("a", Package("a", "1.0.0", "git", GIT), False, True),
        ("*", Package("a", "1.0.0", "file", "file:a"), False, True),
        ("@s/*", Package("@s/a", "1.0.0", "bundled", "@s/b>@s/a"), False, True),
        ("@s/b>@s/a", Package("@s/a", "1.0.0", "bundled", "@s/b>@s/a"), True, True),
        (GIT, Package("a", "1.0.0", "git", GIT), True, True),
        (GIT, Package(GIT, "1.0.0"), False, False),
        ("a", Package("a", "1.0.0", "project", "."), False, False),
    ],
)
def test_packages(selector, package, granted, denied):
    assert package_matches(selector, package) is granted
    assert package_denied(selector, package) is denied
