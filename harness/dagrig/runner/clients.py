"""The sessions that a run's tasks have open on the test's servers."""

from collections.abc import Iterator
from contextlib import contextmanager

from dagrig.sandbox.clock.fiber import Fiber
from dagrig.sandbox.sandbox import Sandbox
from dagrig.services.base import Service
from dagrig.services.pool import Pool


class Clients:
    """See `watchdog.Clients`."""

    def __init__(self, pool: Pool, sandbox: Sandbox) -> None:
        self._pool, self._sandbox = pool, sandbox
        self._tasks = 0  # that are in the middle of their code

    @contextmanager
    def of_a_task(self, fiber: Fiber) -> Iterator[None]:
        """Afterwards, let go of what it left locked, as its process's exit would."""
        with self._sandbox.outside():
            before = {service.name: service.clients() for service in self._services() if self._tasks}
        waits = fiber.waits
        self._tasks += 1
        try:
            yield
        finally:
            self._tasks -= 1
        if not self._tasks or fiber.waits == waits:  # or else a new session may be another task's
            with self._sandbox.outside():
                for service in self._services():
                    service.after_task(spared=before.get(service.name, []) if self._tasks else [])

    def held_up(self) -> set[object]:
        with self._sandbox.outside():
            return {(service.name, client) for service in self._services() for client in service.held_up()}

    def end_statements(self) -> str:
        return "\n".join(filter(None, (service.blocked() for service in self._services())))

    def drop(self) -> None:
        for service in self._services():
            service.after_run()

    def _services(self) -> list[Service]:
        return list(self._pool.used.values())
