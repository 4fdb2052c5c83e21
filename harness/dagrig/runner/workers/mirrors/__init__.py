"""A worker changes only its own copy of the test's process. Each mirror carries one kind of change back."""

from dagrig.runner.workers.line import ForkLine


class Mirror:
    """The worker may call its methods over the line."""

    def before_worker(self) -> None:
        """In the test's process, before each fork."""

    def enter(self, line: ForkLine) -> None:
        """In a new worker."""

    def leave(self, line: ForkLine) -> None:
        """In the worker, as it ends."""
