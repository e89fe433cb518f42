"""The package's exceptions."""


class FrontierError(Exception):
    """The base of all that this package raises. A page that fails raises nothing."""


class InvalidInputError(FrontierError, ValueError):
    """An agent, URL, host name, setting or response is not valid."""


class ClosedError(FrontierError):
    """The frontier is closed, or the lease has ended."""


class StateError(FrontierError):
    """The folder or database cannot be used. Whatever was acknowledged is safe."""


class StateInUseError(StateError):
    """Another process, or another frontier of this one, holds the folder."""


class NotACrawlError(StateError):
    """The state holds something other than a crawl or, with `create=False`, nothing."""
