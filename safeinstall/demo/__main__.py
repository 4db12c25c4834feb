"""`python -m safeinstall.demo`"""

import sys

from safeinstall.demo.replay import replay

if __name__ == "__main__":
    sys.exit(replay())
