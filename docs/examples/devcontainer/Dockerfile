ARG IMAGE=node:22-bookworm
FROM $IMAGE
ARG SAFEINSTALL_SOURCE
RUN apt-get update -qq \
 && apt-get install -qq --no-install-recommends libseccomp2 python3-venv \
 && python3 -I -m venv /opt/safeinstall \
 && /opt/safeinstall/bin/pip install --quiet "$SAFEINSTALL_SOURCE" \
 && ln -s /opt/safeinstall/bin/safeinstall /usr/local/bin/safeinstall \
 && safeinstall shim install --dir /opt/safeinstall/shims
# Plain `npm` and `npx` are now gated, in terminals and in the container's own commands.
ENV PATH=/opt/safeinstall/shims:$PATH
