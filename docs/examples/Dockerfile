# docker build --build-arg SAFEINSTALL_SOURCE=git+https://git.example/safeinstall@COMMIT .
# Keep node_modules in .dockerignore. The second image must have the first one's Node and C library.
ARG BUILD_IMAGE=node:22-bookworm
ARG FINAL_IMAGE=node:22-bookworm-slim

FROM $BUILD_IMAGE AS dependencies
ARG SAFEINSTALL_SOURCE
RUN apt-get update -qq \
 && apt-get install -qq --no-install-recommends libseccomp2 python3-venv \
 && python3 -I -m venv /opt/safeinstall \
 && /opt/safeinstall/bin/pip install --quiet "$SAFEINSTALL_SOURCE"
WORKDIR /app
# Also copy any .npmrc, workspaces and files that your own install scripts need.
COPY package.json package-lock.json safeinstall.* ./
RUN /opt/safeinstall/bin/safeinstall npm ci --omit=dev

# Neither Python nor safeinstall is in this one.
FROM $FINAL_IMAGE
WORKDIR /app
COPY . .
COPY --from=dependencies /app .
USER node
CMD ["node", "."]
