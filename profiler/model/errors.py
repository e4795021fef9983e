"""The error that users see."""


class UserError(Exception):
    """A mistake of the user's, a bad file or a refusal by the machine.

    The message names the cause and the remedy; the command line prints it and exits with 2.
    """
