"""The one signal that tells work to stop."""


class Cancel:
    """A request to stop, which any thread may make and which is never withdrawn.

    An install has one. Each part of it that can also be stopped alone, such as one script, takes a child.
    """

    def __init__(self, parent: "Cancel | None" = None) -> None:
        self._parent = parent
        self._is_set = False

    def child(self) -> "Cancel":
        """Return a signal that is set whenever this one is. Setting the child leaves this one alone."""
        return Cancel(self)

    def set(self) -> None:
        self._is_set = True

    def is_set(self) -> bool:
        if self._is_set:
            return True
        return self._parent is not None and self._parent.is_set()
