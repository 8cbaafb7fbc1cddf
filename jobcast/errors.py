"""Errors that a user can act on. The command prints their message and no traceback."""


class JobcastError(Exception):
    """Its message names the cause and the cure."""


class InputError(JobcastError):
    """A file that cannot be used, with the line where one is to blame."""

    def __init__(self, file: str, cause: str, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.file, self.cause, self.line = file, cause, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.cause}"
