"""The variables that lead a script with a host grant to the user's certificate authorities."""

from collections.abc import Mapping

from safeinstall.core.access.tools import CERTIFICATES_FILE

# Each names a file of authorities: for OpenSSL, curl, git and Python's `requests`.
AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE")


def certificate_variables(user_variables: Mapping[str, str]) -> dict[str, str]:
    """Return Node's variable, and each other that the user has set. All name the one bundle that the script sees."""
    names = ["NODE_EXTRA_CA_CERTS"]
    names += [name for name in AUTHORITY_VARIABLES if user_variables.get(name)]
    if user_variables.get("SSL_CERT_DIR"):
        names.append("SSL_CERT_FILE")
    return dict.fromkeys(names, CERTIFICATES_FILE)
