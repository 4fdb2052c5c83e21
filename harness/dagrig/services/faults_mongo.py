"""Faults as a MongoDB driver meets them.

A driver does not fail when it is refused. It waits for its monitors to find a server, for 30 real seconds by default.
Here pymongo's wait is spent on the run's clock, so an outage that is shorter than the wait is outlasted, as in life.
"""

import inspect
import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from pymongo import MongoClient, common

from dagrig.backends.mongo_wire import read_message, sign_in
from dagrig.backends.server import Address, Server
from dagrig.services.faults import Fault, Faults
from dagrig.services.timeline import Timeline

_HEARTBEAT = re.compile(rb"(?is).{20,48}\x10(hello|ismaster)\0")
_Topology: Any = inspect.getmodule(MongoClient).Topology  # type: ignore[union-attr]  # its module has moved
_select_servers = _Topology.select_servers
_heartbeat_interval = common.MIN_HEARTBEAT_INTERVAL
_dialled = threading.local()
_watching: set["MongoFaults"] = set()
_leads_to: WeakKeyDictionary[Any, "MongoFaults | None"] = WeakKeyDictionary()


class MongoFaults(Faults):
    def __init__(self, name: str, server: Server, timeline: Timeline) -> None:
        super().__init__(name, server.address, timeline)
        self._server = server
        self._topologies: WeakSet[Any] = WeakSet()

    def door(self) -> Address:
        """An address at which a client needs no login, as on the open servers that such DAGs were written for."""
        return self.relay.address(self._sign_in)

    def add(self, label: str) -> Fault:
        _watching.add(self)
        _Topology.select_servers = _select_in_virtual_time
        common.MIN_HEARTBEAT_INTERVAL = 0.02  # how soon a monitor looks again
        return super().add(label)

    def reset(self) -> None:
        super().reset()
        self._topologies.clear()
        _watching.discard(self)
        if not _watching:
            _leads_to.clear()
            _Topology.select_servers = _select_servers
            common.MIN_HEARTBEAT_INTERVAL = _heartbeat_interval

    def dial(self, address: Address) -> Address:
        _dialled.faults = self
        return super().dial(address)

    def refuses(self) -> bool:
        # The monitors of a client in this process knock whether or not a task wants anything.
        return bool(self._outages) if self._topologies else super().refuses()

    def is_small_talk(self, sent: bytes) -> bool:
        return bool(_HEARTBEAT.match(sent))

    def _sign_in(self, client: socket.socket, server: socket.socket) -> bytes:
        hello = read_message(client)
        if b"speculativeAuthenticate" not in hello:  # else it has a login of its own
            sign_in(server, self._server.login, self._server.password)
        return hello

    def _break_links(self, fault: Fault) -> None:
        """Virtual time may leap over the whole outage, so the monitors get a real moment in which to notice it."""
        self.relay.drop_all()
        deadline = time.monotonic() + 2
        for topology in list(self._topologies):
            while topology.description.has_known_servers and time.monotonic() < deadline:
                topology.request_check_all(0.005)

    def _outlast(self, patience: float) -> float:
        """Wait for the outages to end. Returns what is left of `patience`."""
        while patience > 0 and self._meet_outages():
            left = max(self._outages.values(), default=0) - time.time()
            if threading.current_thread() is not threading.main_thread():  # where time is real
                return 0 if left > patience else patience
            wait = min(patience, max(left, 0) + 0.01)
            self._timeline.sleep(wait)
            patience -= wait
        return max(patience, 5) if not self._meet_outages() else 0


def _select_in_virtual_time(topology: Any, *args: Any, **kwargs: Any) -> Any:
    if topology not in _leads_to:
        _leads_to[topology] = _find_faults(topology)
    faults = _leads_to[topology]
    if not (faults and faults._outages):
        return _select_servers(topology, *args, **kwargs)
    call = inspect.signature(_select_servers).bind(topology, *args, **kwargs)
    patience = call.arguments.get("server_selection_timeout")
    left = faults._outlast(topology.get_server_selection_timeout() if patience is None else patience)
    call.arguments["server_selection_timeout"] = left or 0.05  # long enough for the error to name the refusal
    return _select_servers(*call.args, **call.kwargs)


def _find_faults(topology: Any) -> MongoFaults | None:
    """Whose server a DAG's client talks to. Its address may be routed, so the way to find out is to dial it."""
    _dialled.faults = None
    for address in topology.description.server_descriptions():
        with suppress(OSError, TypeError):
            socket.create_connection(address, timeout=5).close()
    faults: MongoFaults | None = _dialled.faults
    if faults:
        faults._topologies.add(topology)
    return faults
