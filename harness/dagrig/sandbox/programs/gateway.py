"""The ports through which a task's children reach the test's process, and its servers."""

import json
import secrets
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from dagrig.errors import DagrigError
from dagrig.sandbox.addresses import Address, canonical
from dagrig.sandbox.own_listeners import own_listeners
from dagrig.services.listener import Listener, splice

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard


class Gateway:
    """The fence fixes a child's ports as it starts, before servers that start on demand have any. So a child dials a
    relay here, which stands for one address.
    """

    def __init__(self, guard: "Guard") -> None:
        self._guard = guard
        self._secret = secrets.token_hex(16)
        self._relays: dict[Address, Listener] = {}
        self._questions = Listener(self._answer)
        self.ticket = f"{self._questions.address[1]}:{self._secret}"
        self.answers: dict[str, Callable[..., Any]] = {"resolve": self.resolve}  # the guard gives the others

    def ports(self) -> set[int]:
        """Open a relay for each route. The result is every port of this machine that a child may dial."""
        addresses = self._guard.addresses
        for address in addresses.routes.keys() - self._relays.keys():
            self._relays[address] = Listener(partial(self._relay, address))
        return {address[1] for address in own_listeners() if isinstance(address, tuple)} | addresses.server_ports()

    def resolve(self, host: str, port: int | None) -> Address:
        found = self._guard.resolve(host, port)
        relay = self._relays.get((canonical(host), port or 0))
        return relay.address if relay else found

    def close(self) -> None:
        for listener in self._questions, *self._relays.values():
            listener.close()

    def _answer(self, client: socket.socket) -> None:
        """The other end of `hooks.questions.ask`."""
        with client.makefile("rb") as lines:
            try:
                secret, question, arguments = json.loads(lines.readline())
            except ValueError:
                return
        if not secrets.compare_digest(secret, self._secret):
            return
        answer = self.answers.get(question) or getattr(self._guard, question)
        reply: tuple[str | None, Any]
        try:
            reply = None, answer(*arguments)
        except (OSError, DagrigError) as error:
            reply = getattr(error, "strerror", None) or str(error), None
        client.sendall(json.dumps(reply).encode() + b"\n")

    def _relay(self, address: Address, client: socket.socket) -> None:
        splice(client, self._guard.resolve(*address))
