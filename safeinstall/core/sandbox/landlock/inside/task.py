"""One of the command's threads: its memory, its open files, and the umask with which files are made for it."""

from __future__ import annotations

import errno
import os

from safeinstall.trace.builtin.inside.kernel import PAGE_SIZE
from safeinstall.trace.builtin.inside.tracee import Tracee

from . import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import FileIO


class SupervisedTask(Tracee):
    """Its memory is reached through /proc, since the default profile of older engines refuses `process_vm_readv`."""

    __slots__ = ("_memory", "_umask")

    def __init__(self, tid: int, pid: int, peers: dict[int, Tracee]) -> None:
        super().__init__(tid, pid, peers)
        self._memory: FileIO | None = None
        self._umask: int | None = None

    def forget_program(self) -> None:
        """An exec has given it other memory."""
        self._memory = None

    def read_within_page(self, address: int, most: int) -> bytes:
        try:
            return os.pread(self._memory_descriptor(), min(most, PAGE_SIZE - address % PAGE_SIZE), address)
        except (OSError, OverflowError):
            return b""

    def write(self, address: int, data: bytes) -> None:
        """Write to its memory, or raise EFAULT."""
        try:
            written = os.pwrite(self._memory_descriptor(), data, address)
        except (OSError, OverflowError):
            written = -1
        if written != len(data):
            raise kernel.failure(errno.EFAULT)

    def _memory_descriptor(self) -> int:
        if self._memory is None:
            self._memory = open(b"/proc/%d/mem" % self.tid, "r+b", buffering=0)  # noqa: SIM115, it ends with the task.
        return self._memory.fileno()

    def lend_umask(self) -> None:
        """Give our own process its umask."""
        if self._umask is None:
            with open(b"/proc/%d/status" % self.tid, "rb", buffering=0) as file:
                _, _, after_label = file.read().partition(b"\nUmask:")
            if not after_label:
                raise kernel.failure(errno.ESRCH)  # It has been killed.
            self._umask = int(after_label.split()[0], 8)
        os.umask(self._umask)

    def forget_umasks(self) -> None:
        """It has changed its umask, which any other task may share."""
        for peer in self.peers.values():
            assert isinstance(peer, SupervisedTask)
            peer._umask = None

    def open_in_sandbox(self) -> set[bytes]:
        """Return the kernel's name for each file that any of the command's processes has open."""
        names = set()
        for task in {peer.pid: peer for peer in self.peers.values()}.values():
            try:
                descriptors = os.listdir(b"/proc/%d/fd" % task.tid)
            except OSError:
                continue  # It has ended.
            for descriptor in descriptors:
                try:
                    names.add(os.readlink(task.link_to(int(descriptor))))
                except OSError:
                    continue  # It has been closed.
        return names
