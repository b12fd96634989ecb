"""The base classes of the errors that users see."""

from __future__ import annotations


class DooError(Exception):
    """An error that the user can correct. Commands print it and exit 1."""

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickle without `__init__`, whose parameters differ from `args` in subclasses."""
        return _restore_error, (type(self), self.args), vars(self)


def _restore_error(error_class: type[DooError], args: tuple[object, ...]) -> DooError:
    return error_class.__new__(error_class, *args)


class UsageError(DooError):
    """An invalid argument, such as the path of a missing file. Commands exit 2."""
