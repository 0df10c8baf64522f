"""Exceptions that VidSeg reports as a one-line message."""


class VidSegError(Exception):
    """A failure whose message gives the cause and how to fix it. The command line exits with status 1."""


class InputError(VidSegError):
    """The user's input is invalid. The command line exits with status 2."""


class ModelMissingError(InputError):
    """The model weights are not available locally and cannot be downloaded."""


class Cancelled(Exception):
    """Raised by a progress callback to stop a run. Finished results are kept, so the run can resume."""
