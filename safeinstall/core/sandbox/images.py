"""The container image: building it, and checking that what is built in it will load on the host."""

import contextlib
import hashlib
import io
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import docker.errors

from safeinstall.core.sandbox.containers import Container, Request
from safeinstall.core.sandbox.engine import Engine, asking
from safeinstall.core.sandbox.spec import Node
from safeinstall.dirs import shipped, state_dir
from safeinstall.errors import SandboxError
from safeinstall.files import write_atomically

_REBUILD = "Build one that does with `safeinstall image build --base IMAGE`, or use bubblewrap."
_BOOKWORM_GLIBC = (2, 36)


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    node: Node
    python: str
    strace: str
    path: str
    links: dict[str, str]  # Each symbolic link's path, and its text.


def default_name(node: Node) -> str:
    return f"localhost/safeinstall:node{node.version.partition('.')[0]}"


def default_base(node: Node) -> str:
    """The official image of this major version, with a C library that is no newer than the host's."""
    if not node.glibc:
        flavour = "alpine"
    else:
        flavour = "bookworm-slim" if _numbers(node.glibc) >= _BOOKWORM_GLIBC else "bullseye-slim"
    return f"docker.io/library/node:{node.version.partition('.')[0]}-{flavour}"


def mismatch(host: Node, image: Node) -> str:
    """Why an addon built with the image's Node would not load in the host's, or ""."""
    if (image.platform, image.arch) != (host.platform, host.arch):
        return f"it is for {image.platform} on {image.arch}, and your Node for {host.platform} on {host.arch}"
    if image.abi != host.abi:
        return f"its Node {image.version} has ABI {image.abi}, and your Node {host.version} has ABI {host.abi}"
    if bool(image.glibc) != bool(host.glibc):
        return f"its C library is {'glibc' if image.glibc else 'musl'}, and yours is not"
    if image.glibc and _numbers(image.glibc) > _numbers(host.glibc):
        return f"its glibc {image.glibc} is newer than your {host.glibc}"
    return ""


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])


def obtain(engine: Engine, node: Node, notice: Callable[[str], None]) -> Image:
    """The image that SAFEINSTALL_IMAGE names, or else ours, which the first use builds."""
    named = os.environ.get("SAFEINSTALL_IMAGE")
    name = named or default_name(node)
    if image_id := find(engine, name):
        return _suitable(engine, image_id, name, node)
    if named:
        raise SandboxError(f"{engine.name} has no image {named!r}.", "Pull or build it, or unset SAFEINSTALL_IMAGE.")
    return build(engine, node, None, notice)


def find(engine: Engine, name: str) -> str:
    """The id of an image, or ""."""
    with asking(engine.name, f"look up the image {name!r}"):
        try:
            return str(engine.api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
        except docker.errors.NotFound:
            return ""


def build(engine: Engine, node: Node, base: str | None, notice: Callable[[str], None]) -> Image:
    """Only an image that suits gets the name, so a bad base cannot displace a good image."""
    base = base or os.environ.get("SAFEINSTALL_BASE_IMAGE") or default_base(node)
    notice(f"Building the {engine.name} image {default_name(node)} from {base}")
    image = _suitable(engine, build_unnamed(engine, base, notice), f"built from {base}", node)
    with asking(engine.name, "name the image"):
        repository, tag = default_name(node).split(":")
        engine.api.tag(image.id, repository, tag, force=True)
    return image


def build_unnamed(engine: Engine, base: str, notice: Callable[[str], None]) -> str:
    image_id, problem = "", "it gave no image"
    with asking(engine.name, "build the image"):
        for message in engine.api.build(
            fileobj=io.BytesIO(shipped("Containerfile").read_bytes()),
            buildargs={"BASE": base},
            network_mode="host" if engine.podman else None,  # Its own networks need optional packages.
            rm=True,
            forcerm=True,
            decode=True,
        ):
            for line in (message.get("stream") or "").splitlines():
                if line.strip():
                    notice(line if len(line) <= 100 else f"{line[:97]}...")
            if "status" in message and not message.get("progressDetail"):
                notice(f"{message.get('id', '')} {message['status']}".strip())
            if "error" in message:
                image_id, problem = "", " ".join(message["error"].split())[-300:]
                break
            image_id = (message.get("aux") or {}).get("ID", image_id)
    if not image_id:
        raise SandboxError(
            f"{engine.name} could not build the image from {base} ({problem}).",
            "Check the network, or name a base that has Node, strace, python3, make, g++ and git: "
            "`safeinstall image build --base IMAGE`.",
        )
    return image_id


def _suitable(engine: Engine, image_id: str, name: str, host: Node) -> Image:
    image = _describe(engine, image_id, name)
    if reason := mismatch(host, image.node):
        raise SandboxError(f"The image {name} does not suit this machine: {reason}.", _REBUILD)
    return image


def _describe(engine: Engine, image_id: str, name: str) -> Image:
    def parse(text: str) -> Image:
        facts = json.loads(text)
        return Image(**{**facts, "id": image_id, "node": Node(**facts["node"])})

    probe = Path(__file__).with_name("image_probe.py").read_text()
    entry = state_dir() / "images" / hashlib.sha256(f"{image_id} {probe}".encode()).hexdigest()
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
        return parse(entry.read_text())
    try:
        container = Container(engine, Request(image_id, ("python3", "-ISBc", probe)))
        try:
            answer, complaint = container.output()
        finally:
            container.remove()
    except SandboxError as error:
        raise SandboxError(f"The image {name} cannot be used. {error.cause}", _REBUILD) from error
    try:
        image = parse(answer)
    except (ValueError, TypeError, LookupError) as error:
        reason = complaint.strip().rpartition("\n")[2] or "its python3 gave no answer"
        raise SandboxError(f"The image {name} does not suit: {reason}.", _REBUILD) from error
    with contextlib.suppress(OSError):  # Without a cache we are only slower.
        write_atomically(entry, answer.encode())
    return image
