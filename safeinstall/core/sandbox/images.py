"""The container image: building it, and checking that what is built in it will load on the host."""

import contextlib
import hashlib
import io
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker.errors
from packaging.version import Version

from safeinstall.core.sandbox.containers import Container, ContainerRequest
from safeinstall.core.sandbox.engine import Engine, asking
from safeinstall.core.sandbox.spec import Node
from safeinstall.dirs import shipped, state_dir
from safeinstall.errors import SandboxError
from safeinstall.files import write_atomically

_REBUILD = "Build one that does with `safeinstall image build --base IMAGE`, or use bubblewrap."
_BOOKWORM_GLIBC = Version("2.36")
_BULLSEYE_GLIBC = Version("2.31")
_LAST_NODE_ON_BULLSEYE = 26
_LONGEST_NOTICE = 100
_PROBLEM_KEPT = 300


@dataclass(frozen=True, slots=True)
class Image:
    """An image, and what image_probe.py found in it. Paths are as a container sees them."""

    id: str
    node: Node
    python: str
    python_env: dict[str, str]
    strace: str | None
    strace_banner: str  # What it prints for `-V`.
    path: str  # Its PATH.
    links: dict[str, str]  # Each symbolic link's path, and its text.
    program_names: dict[str, list[str]]  # Each file behind a name on its PATH, and all the names that lead to it.


def default_name(node: Node) -> str:
    """Return the name of our image for this major version of Node."""
    return f"localhost/safeinstall:node{_major_version(node)}"


def default_base(node: Node) -> str:
    """Return the official image of this major version, with a C library that is no newer than the host's."""
    if not node.glibc:
        flavour = "alpine"
    elif Version(node.glibc) >= _BOOKWORM_GLIBC:
        flavour = "bookworm-slim"
    elif Version(node.glibc) >= _BULLSEYE_GLIBC and _major_version(node) <= _LAST_NODE_ON_BULLSEYE:
        flavour = "bullseye"  # Not the slim one: Debian 11's packages are gone, and this has the tools already.
    else:
        raise SandboxError(
            f"No official image has Node {_major_version(node)} and a glibc as old as your {node.glibc}.",
            "Name a base that has, with python3, make, g++ and git: `safeinstall image build --base IMAGE`. "
            "Or use bubblewrap.",
        )
    return f"docker.io/library/node:{_major_version(node)}-{flavour}"


def _major_version(node: Node) -> int:
    release, _, _ = node.version.partition("-")  # `packaging` refuses a suffix such as a nightly build's.
    return Version(release).major


def mismatch(host: Node, image: Node) -> str | None:
    """Return why an addon built with the image's Node would not load in the host's, or None if it would."""
    if (image.platform, image.arch) != (host.platform, host.arch):
        return f"it is for {image.platform} on {image.arch}, and your Node for {host.platform} on {host.arch}"
    if image.abi != host.abi:
        return f"its Node {image.version} has ABI {image.abi}, and your Node {host.version} has ABI {host.abi}"
    if not image.glibc:
        if host.glibc:
            return "its C library is musl, and yours is not"
        return None
    if not host.glibc:
        return "its C library is glibc, and yours is not"
    if Version(image.glibc) > Version(host.glibc):
        return f"its glibc {image.glibc} is newer than your {host.glibc}"
    return None


def obtain(engine: Engine, node: Node, notice: Callable[[str], None]) -> Image:
    """Return the image that SAFEINSTALL_IMAGE names, or else ours, which the first use builds."""
    named = os.environ.get("SAFEINSTALL_IMAGE")
    name = named or default_name(node)
    image_id = find(engine, name)
    if image_id:
        return _describe_if_suitable(engine, image_id, name, node)
    if named:
        raise SandboxError(f"{engine.name} has no image {named!r}.", "Pull or build it, or unset SAFEINSTALL_IMAGE.")
    return build(engine, node, None, notice)


def find(engine: Engine, name: str) -> str | None:
    """Return the id of an image, if the engine has it."""
    with asking(engine.name, f"look up the image {name!r}"):
        try:
            return str(engine.api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
        except docker.errors.NotFound:
            return None


def build(engine: Engine, node: Node, base: str | None, notice: Callable[[str], None]) -> Image:
    """Build our image and name it. Only one that suits gets the name, so a bad base cannot displace a good image."""
    if not base:
        base = os.environ.get("SAFEINSTALL_BASE_IMAGE") or default_base(node)
    name = default_name(node)
    notice(f"Building the {engine.name} image {name} from {base}")
    image_id = build_unnamed(engine, base, notice)
    image = _describe_if_suitable(engine, image_id, f"built from {base}", node)
    repository, tag = name.split(":")
    with asking(engine.name, "name the image"):
        engine.api.tag(image.id, repository, tag, force=True)
    return image


def build_unnamed(engine: Engine, base: str, notice: Callable[[str], None]) -> str:
    """Build the Containerfile on `base`, and return the new image's id."""
    image_id: str | None = None
    with asking(engine.name, "build the image"):
        messages = engine.api.build(
            fileobj=io.BytesIO(shipped("Containerfile").read_bytes()),
            buildargs={"BASE": base},
            network_mode="host" if engine.podman else None,  # Its own networks need optional packages.
            rm=True,
            forcerm=True,
            decode=True,
        )
        for message in messages:
            _show_progress(message, notice)
            if "error" in message:
                problem = " ".join(message["error"].split())
                raise _build_failure(engine, base, problem[-_PROBLEM_KEPT:])
            if message.get("aux"):
                image_id = message["aux"].get("ID", image_id)
    if not image_id:
        raise _build_failure(engine, base, "it gave no image")
    return image_id


def _show_progress(message: dict[str, Any], notice: Callable[[str], None]) -> None:
    """Pass on the lines of output and the status in one message of a build, but no progress bar."""
    output = message.get("stream") or ""
    for line in output.splitlines():
        if not line.strip():
            continue
        if len(line) > _LONGEST_NOTICE:
            notice(f"{line[: _LONGEST_NOTICE - 3]}...")
        else:
            notice(line)
    if "status" in message and not message.get("progressDetail"):
        layer = message.get("id", "")
        notice(f"{layer} {message['status']}".strip())


def _build_failure(engine: Engine, base: str, problem: str) -> SandboxError:
    return SandboxError(
        f"{engine.name} could not build the image from {base} ({problem}).",
        "Check the network, or name a base that has Node, python3, make, g++ and git: "
        "`safeinstall image build --base IMAGE`.",
    )


def _describe_if_suitable(engine: Engine, image_id: str, name: str, host: Node) -> Image:
    """Return what is in an image. Raise SandboxError if what it builds would not load in the host's Node."""
    image = _describe(engine, image_id, name)
    reason = mismatch(host, image.node)
    if reason:
        raise SandboxError(f"The image {name} does not suit this machine: {reason}.", _REBUILD)
    return image


def _describe(engine: Engine, image_id: str, name: str) -> Image:
    """Return what is in an image. The probe runs once for each image, and its answer is kept."""
    probe = Path(__file__).with_name("image_probe.py").read_text()
    key = hashlib.sha256(f"{image_id} {probe}".encode()).hexdigest()
    entry = state_dir() / "images" / key
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
        return _parse_answer(image_id, entry.read_text())

    try:
        container = Container(engine, ContainerRequest(image_id, ("python3", "-ISBc", probe)))
        try:
            answer, complaint = container.wait_for_output()
        finally:
            container.remove()
    except SandboxError as error:
        raise SandboxError(f"The image {name} cannot be used. {error.cause}", _REBUILD) from error
    try:
        image = _parse_answer(image_id, answer)
    except (ValueError, TypeError, LookupError) as error:
        _, _, last_line = complaint.strip().rpartition("\n")
        reason = last_line or "its python3 gave no answer"
        raise SandboxError(f"The image {name} does not suit: {reason}.", _REBUILD) from error
    with contextlib.suppress(OSError):  # Without a cache we are only slower.
        write_atomically(entry, answer.encode())
    return image


def _parse_answer(image_id: str, answer: str) -> Image:
    facts = json.loads(answer)
    facts["node"] = Node(**facts["node"])
    return Image(id=image_id, **facts)
