"""One exception class per TensorFlow status code."""

import enum
import errno
from collections.abc import Mapping
from typing import ClassVar, Self


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """The base of everything that tf2jax raises; `code` is TensorFlow's status code."""

    code: ClassVar[Code] = Code.UNKNOWN

    def __init__(self, message: str, payloads: Mapping[str, bytes] | None = None) -> None:
        super().__init__(message)
        self.payloads = dict(payloads or {})

    @property
    def message(self) -> str:
        return str(self.args[0])

    def within(self, context: str) -> Self:
        """The same error, with the place where it happened in front of its message."""
        return type(self)(f"{context}: {self.message}", self.payloads)

    @staticmethod
    def from_code(code: Code | int, message: str) -> "Error":
        if code not in _BY_CODE:
            raise InvalidArgumentError(f"{code!r} is not an error code; those run from 1 to 16")
        return _BY_CODE[code](message)

    @staticmethod
    def from_os_error(error: OSError, context: str) -> "Error":
        kind = _BY_ERRNO.get(error.errno, UnknownError)
        return kind(f"{context}: {error.strerror or error}")


class CancelledError(Error):
    code = Code.CANCELLED


class UnknownError(Error):
    code = Code.UNKNOWN


class InvalidArgumentError(Error):
    code = Code.INVALID_ARGUMENT


class DeadlineExceededError(Error):
    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error):
    code = Code.NOT_FOUND


class AlreadyExistsError(Error):
    code = Code.ALREADY_EXISTS


class PermissionDeniedError(Error):
    code = Code.PERMISSION_DENIED


class ResourceExhaustedError(Error):
    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    code = Code.FAILED_PRECONDITION


class AbortedError(Error):
    code = Code.ABORTED


class OutOfRangeError(Error):
    code = Code.OUT_OF_RANGE


class UnimplementedError(Error):
    code = Code.UNIMPLEMENTED


class InternalError(Error):
    code = Code.INTERNAL


class UnavailableError(Error):
    code = Code.UNAVAILABLE


class DataLossError(Error):
    code = Code.DATA_LOSS


class UnauthenticatedError(Error):
    code = Code.UNAUTHENTICATED


_BY_CODE: dict[int, type[Error]] = {kind.code: kind for kind in Error.__subclasses__()}
_BY_ERRNO: dict[int | None, type[Error]] = {
    errno.EACCES: PermissionDeniedError,
    errno.EDQUOT: ResourceExhaustedError,
    errno.EEXIST: AlreadyExistsError,
    errno.EFBIG: OutOfRangeError,
    errno.EINVAL: InvalidArgumentError,
    errno.EISDIR: FailedPreconditionError,
    errno.EMFILE: ResourceExhaustedError,
    errno.ENAMETOOLONG: InvalidArgumentError,
    errno.ENOENT: NotFoundError,
    errno.ENOMEM: ResourceExhaustedError,
    errno.ENOSPC: ResourceExhaustedError,
    errno.ENOTDIR: FailedPreconditionError,
    errno.EPERM: PermissionDeniedError,
    errno.EROFS: PermissionDeniedError,
    errno.ETIMEDOUT: DeadlineExceededError,
}
