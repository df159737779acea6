"""Failures that a user can mend. The command line prints them without a traceback and exits 2."""


class UserError(Exception):
    """The message says what went wrong and, where it can, what to do."""


class FileError(UserError):
    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}")
        self.file = file
        self.line = line
        self.cause = cause

    def __reduce__(self) -> tuple[type["FileError"], tuple[str, int | None, str]]:
        return FileError, (self.file, self.line, self.cause)
