"""What a script did, reduced to what stays the same from run to run."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Behaviour:
    """The programs, hosts and paths that one script used, each list sorted and the same on any machine.

    A path is relative to the project, or starts with `~/` or `/`.
    """

    programs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # Reached or wanted.
    reads: tuple[str, ...] = ()  # Outside its own folder, other packages and the toolchain.
    writes: tuple[str, ...] = ()  # Outside its own folder and `/tmp`.
    # The items of those lists that a lock of version 1 never held. Only the check against such a lock needs these.
    indirect_programs: tuple[str, ...] = ()  # Run only by a build, or through a link or the dynamic loader.
    hooks: tuple[str, ...] = ()  # Single files that run by themselves, of which it listed only the folder.
    # Such as `node/node-22`: a program, and this machine's name for it, by which an earlier release locked it.
    local_names: tuple[str, ...] = ()
