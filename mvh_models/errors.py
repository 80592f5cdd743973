"""Failures that a command reports in a few lines, without a traceback."""


class UserError(Exception):
    """A mistake in a setting or a file. The message names it and the remedy."""


class DataError(UserError):
    """One frame or view cannot be used; the rest of the dataset may be fine."""


class DivergedError(Exception):
    """A loss, a gradient or a prediction was not finite."""
