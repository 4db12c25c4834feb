"""Imitate a kernel with an older Landlock, or with none. The product has no switch for that, and needs none.

python -m tests.support.old_kernels ABI ARGS...   is safeinstall, on a kernel that reports that ABI.
"""

import errno
import sys

import pyseccomp


def hide_landlock() -> None:
    """Have this process, and all that it starts, find no Landlock. It suits Popen's `preexec_fn`."""
    program = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    program.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
    program.load()


if __name__ == "__main__":
    from safeinstall.__main__ import main
    from safeinstall.core.sandbox.landlock.inside import rulesets

    rulesets.kernel_abi = lambda: int(sys.argv[1])
    main(sys.argv[2:])
