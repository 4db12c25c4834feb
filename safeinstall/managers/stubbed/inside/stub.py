"""Stands in for every program that the package manager starts. It asks the broker, and does as it is told.

It is run with `-IS`, so no variable of the manager's can make it load anything.
"""

import json
import os
import socket
import sys

BROKER_PORT = 29518
_NO_ANSWER = 69


def main() -> None:
    question = {"argv": sys.argv, "cwd": os.getcwd(), "env": dict(os.environ)}
    with socket.socket() as broker:
        broker.connect(("127.0.0.1", BROKER_PORT))
        broker.sendall(json.dumps(question).encode() + b"\n")
        line = broker.makefile("rb").readline()
    if not line:
        sys.exit(_NO_ANSWER)  # The install has been ended.

    answer = json.loads(line)
    if "refused" in answer:
        sys.exit(answer["refused"])
    if "become" in answer:
        os.execvpe(answer["become"][0], answer["become"], answer["env"])
    if answer.get("drain"):
        sys.stdin.buffer.read()
    sys.stdout.buffer.write(answer.get("stdout", "").encode())
    sys.stderr.buffer.write(answer.get("stderr", "").encode())
    sys.exit(answer["code"])


if __name__ == "__main__":
    main()
