"""The error that a user can mend."""


class UserError(ValueError):
    """Bad input or set-up. The message names the cause and the fix, and commands show it with no traceback.

    `without_flags` is the message for a person who has no command line, such as one at the server's page.
    """

    def __init__(self, message: str = "", *, without_flags: str = "") -> None:
        super().__init__(message)
        self.without_flags = without_flags or message
