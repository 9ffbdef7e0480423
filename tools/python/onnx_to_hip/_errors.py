"""The package's exceptions."""


class Error(RuntimeError):
    """A model or a tensor was refused, or a device failed. The message is the diagnostic."""


class CompileError(Error):
    """The compiler refused a model, or could not be started."""
