"""One try of one task, from its start through its pokes and deferrals to the end of its retry delay."""

import logging
import math
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import pytest
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.utils.session import create_session
from sqlalchemy import func, select

from dagrig.results import Event, Task
from dagrig.runner import sensors, versions
from dagrig.runner.internals import patch
from dagrig.runner.triggers import run_trigger
from dagrig.sandbox.clock.clock import EndlessWait
from dagrig.sandbox.clock.fiber import Fiber, Stopped
from dagrig.sandbox.clock.watchdog import Blocked

if TYPE_CHECKING:
    from dagrig.runner.scheduler import Scheduler

log = logging.getLogger("dagrig")
_current: ContextVar["Attempt | None"] = ContextVar("attempt", default=None)
_MOST_EVENTS = 2000  # for each try; later waits are joined into one
# Airflow takes any exception for the task's own. The last three: Ctrl-C, quitting the debugger, pytest-timeout.
_NOT_THE_TASKS = (Blocked, EndlessWait, Stopped, KeyboardInterrupt, pytest.exit.Exception, pytest.fail.Exception)


def install() -> None:
    patch(versions.RunningInstance, "render_templates", _in_attempt(Attempt._render))
    patch(versions.BaseSensorOperator, "_get_next_poke_interval", _in_attempt(Attempt._after_poke))
    # Airflow's timeout is an alarm in real time.
    patch(versions.Timeout, "__enter__", _in_attempt(Attempt._start_timeout))
    patch(versions.Timeout, "__exit__", _in_attempt(Attempt._end_timeout))
    versions.before_a_trigger(_expect_trigger)


def _expect_trigger(dag_id: str) -> None:
    if attempt := _current.get():
        attempt.simulation.expect_trigger(dag_id, attempt.scheduler)


def _in_attempt(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        attempt = _current.get()
        return method(attempt, original, *args, **kwargs) if attempt else original(*args, **kwargs)

    return call


class Attempt:
    def __init__(self, scheduler: "Scheduler", where: dict[str, Any], result: Task) -> None:
        self.scheduler = scheduler
        self.simulation = scheduler.simulation
        self.clock = self.simulation.clock
        self.where = where  # the columns that find its task instance
        self.result = result
        self.task = scheduler.dag.task_dict[result.id]
        self.holds_slot = False
        self.killed = False
        self._operator: Any = None  # the rendered copy of the task that is running
        self._timeouts: list[ExitStack] = []
        self._events: list[Event] = []
        self._log: list[str] = []

    def start(self) -> None:
        self.holds_slot = True
        process = self.simulation.process
        self._fiber = self.clock.spawn(Fiber(self._work, lambda: process.set_aside(self._log.append), self._note_wait))

    def stop(self) -> None:
        """Its run is over."""
        self._kill_quietly()
        self._fiber.stopping = True
        self.clock.wake(self._fiber)

    def _work(self) -> None:
        _current.set(self)
        try:
            with self.simulation.process.owned(self.result.name, self._log.append), self.scheduler.timeout(self._kill):
                self._try()
        except Stopped:
            pass
        except (Blocked, EndlessWait) as error:
            self._kill_quietly()
            raise self.simulation.hang(
                f"Task {self.result.name!r}", error, versions.redact("".join(self._log))
            ) from None
        finally:
            self.result.log += versions.redact("".join(self._log))
            self.scheduler.events += self._events
            self.scheduler.ended(self)

    def _try(self) -> None:
        result, began = self.result, self.clock.elapsed
        result.tries += 1
        result.started = result.started or self.clock.now()
        result.error, result.xcoms = None, {}
        try:
            state = self._execute()
            while state in ("up_for_reschedule", "deferred"):
                self._free_slot()
                if state == "deferred":
                    run_trigger(self._load(), self.clock)
                    if (state := self._load().state) != "scheduled":  # a trigger can end its task
                        break
                else:
                    self._sleep_until(self._reschedule_date(self._load()))
                state = self._execute()
        finally:
            result.ended = self.clock.now()
            self._events.append(Event("try", began, self.clock.elapsed, result.name, f"try {result.tries}"))
        if state == "up_for_retry":
            self._free_slot()
            ti = self._load()
            ti.task = self.scheduler.dag_run.dag.get_task(ti.task_id)
            self._fiber.on_wait = lambda start, end: self._events.append(Event("retry", start, end, result.name))
            self._sleep_until(ti.next_retry_datetime())

    def _execute(self) -> str:
        self.holds_slot = True
        self._fiber.idle_for = None
        self.simulation.watchdog.count_afresh()
        errors: list[BaseException] = []
        ti = self._load(state="queued", queued_dttm=self.clock.now())
        with self.simulation.clients.of_a_task(self._fiber), self.simulation.as_imported(self.task) as task:
            succeeded = versions.run_instance(ti, task, self.result.xcoms, errors.append)
            if self._fiber.stopping:  # whatever Airflow or the task made of that
                raise Stopped
            for error in errors:
                if isinstance(error, _NOT_THE_TASKS):
                    self._kill_quietly()
                    raise error
                self.result.error = error
                traceback.clear_frames(error.__traceback__)  # its locals would keep connections, and their locks, open
        if self.simulation.watchdog.blocked is self._fiber:
            raise Blocked
        state = "success" if succeeded else str(self._load().state)
        if state in ("queued", "running"):  # as the scheduler does when a worker dies unreported
            self._load(state=(state := "failed"), end_date=self.clock.now())
        return state

    def _load(self, **changes: Any) -> Any:
        with create_session() as session:
            ti = session.scalars(select(TaskInstance).filter_by(**self.where)).one()
            for column, value in changes.items():
                setattr(ti, column, value)
            return ti

    def _reschedule_date(self, ti: Any) -> datetime:
        owner = {"ti_id": ti.id} if hasattr(TaskReschedule, "ti_id") else self.where
        with create_session() as session:
            latest: datetime = session.scalar(select(func.max(TaskReschedule.reschedule_date)).filter_by(**owner))
            return latest

    def _sleep_until(self, moment: datetime) -> None:
        # Whole seconds keep the order of turns free of the microseconds that Airflow spent.
        self.clock.sleep(max(1, math.ceil((moment - self.clock.now()).total_seconds())))

    def _free_slot(self) -> None:
        self.holds_slot = False
        self.scheduler.start_what_fits()

    def _render(self, render: Callable[..., Any], ti: Any, *args: Any, **kwargs: Any) -> Any:
        """The last step before `execute`: by now a mapped task has become an operator."""
        self.simulation.process.stay_terminable()
        if stub := self.simulation.stubs.of(self.result.id):
            original = ti.task
            with suppress(Exception):  # its templates may need the very system that is missing
                render(ti, *args, **kwargs)
            stub.replace(ti.task)
            self.result.stubbed = True
            return original
        original = render(ti, *args, **kwargs)
        self._operator = operator = ti.task
        self.result.rendered = {name: getattr(operator, name, None) for name in operator.template_fields}
        sensors.aim_at_today(operator)
        return original

    def _after_poke(self, next_interval: Callable[..., float], sensor: Any, *args: Any) -> float:
        interval = next_interval(sensor, *args)
        left = sensor.timeout - args[1]()  # the second argument tells how long it has run
        fiber = self._fiber
        fiber.has_timeout = True
        self.simulation.watchdog.count_afresh()
        fiber.idle_for = sensors.idle_time(sensor, self.task, versions.CURRENT_CONTEXT[-1], interval, left)
        if len(self._events) < _MOST_EVENTS:
            self._events.append(Event("poke", self.clock.elapsed, self.clock.elapsed, self.result.name))
        return interval

    def _note_wait(self, start: timedelta, end: timedelta) -> None:
        if len(self._events) > _MOST_EVENTS:
            start = self._events.pop().start
        self._events.append(Event("wait", start, end, self.result.name))
        if self._fiber.idle_for not in (0, math.inf):
            self._fiber.idle_for = None  # the poke that follows may sleep for reasons of its own

    def _start_timeout(self, _: object, timeout: Any) -> None:
        self._timeouts.append(ExitStack())
        self._timeouts[-1].enter_context(self.clock.deadline(timeout.seconds, lambda: timeout.handle_timeout(0, None)))

    def _end_timeout(self, _: object, timeout: Any, *error: object) -> None:
        self._timeouts.pop().close()

    def _kill(self) -> None:
        log.error("Stopped: the run passed its dagrun_timeout")
        self._kill_quietly()
        raise Stopped

    def _kill_quietly(self) -> None:
        """A task that is killed from outside runs `on_kill`, and no callbacks."""
        if not self.killed and self._operator is not None:
            vars(self._operator).update(on_failure_callback=[], on_retry_callback=[], email=None)
            with suppress(Exception):
                self._operator.on_kill()
        self.killed = True
