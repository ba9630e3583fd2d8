"""Properties that are worked out once from an object's fields, such as an index."""

import threading
from collections.abc import Callable
from typing import Any


class once[T]:
    """As `functools.cached_property`, but threads that ask together wait for one of them to build the value."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self.build, self.name, self.__doc__ = build, build.__name__, build.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        found, lock = vars(owner), f"building {self.name}"
        with found.setdefault(lock, threading.Lock()):
            value = found[self.name] if self.name in found else found.setdefault(self.name, self.build(owner))
        found.pop(lock, None)  # or the object could not be pickled
        return value


def release(owner: object, *names: str) -> None:
    """Drops the values of some `once` properties, which are built again if they are asked for."""
    for name in names:
        vars(owner).pop(name, None)


class stored[T](once[T]):
    """A `once` whose value goes into the model file, so that a server need not build it.

    Its return type says how to check it on loading. Changing what it holds is a change of the file's format.
    """
