# The system that scripts see on Docker and Podman. `safeinstall image build` builds it, and picks the base
# that suits your Node. It installs only what the base lacks, so a complete base needs no network.
# strace is only the fallback tracer on x86-64, so there a base is complete without it.
# Debian 11's packages have moved to the archive, without their security updates.
ARG BASE=docker.io/library/node:22-bookworm-slim
FROM ${BASE}
USER 0
RUN set -eu; \
    missing=""; \
    for tool in make g++ git; do \
      command -v "$tool" >/dev/null || missing="$missing $tool"; \
    done; \
    python3 -ISc "import _ctypes" 2>/dev/null || missing="$missing python3"; \
    if [ -n "$missing" ] || [ "$(uname -m)" != x86_64 ]; then \
      command -v strace >/dev/null || missing="$missing strace"; \
    fi; \
    if [ -z "$missing" ]; then \
      echo "The base has every tool."; \
    elif command -v apt-get >/dev/null; then \
      if grep -qs '^VERSION_CODENAME=bullseye' /etc/os-release; then \
        sed -i -E -e '/^deb .*debian[.]org.* bullseye-(security|updates) /d' \
          -e 's,//deb[.]debian[.]org/,//archive.debian.org/,' /etc/apt/sources.list; \
      fi; \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates $missing; \
      rm -rf /var/lib/apt/lists/*; \
    elif command -v apk >/dev/null; then \
      apk add --no-cache ca-certificates $missing; \
    else \
      echo "The base lacks$missing, and has neither apt-get nor apk." >&2; \
      exit 1; \
    fi
