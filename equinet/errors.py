"""The base class of errors that are shown to the user without a traceback."""


class EquinetError(Exception):
    """Invalid usage or data. The message names the cause and, where there is one, the remedy."""
