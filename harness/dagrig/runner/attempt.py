"""One try of one task, from its start through its pokes and deferrals to the end of its retry delay."""

import math
import traceback
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.utils.session import create_session
from sqlalchemy import func, select

from dagrig.results import Event, Task
from dagrig.runner import versions
from dagrig.runner.task_code import TaskCode
from dagrig.runner.triggers import Deferral
from dagrig.runner.workers.exits import Exit
from dagrig.runner.workers.workers import Job
from dagrig.sandbox.clock.clock import EndlessWait
from dagrig.sandbox.clock.fiber import Fiber, Stopped
from dagrig.sandbox.clock.watchdog import Blocked

if TYPE_CHECKING:
    from dagrig.runner.scheduler import Scheduler

_MOST_EVENTS = 2000  # for each try; later waits are joined into one


class Attempt:
    def __init__(self, scheduler: "Scheduler", where: dict[str, Any], result: Task) -> None:
        self.scheduler = scheduler
        self.simulation = scheduler.simulation
        self.clock = self.simulation.clock
        self.definition = scheduler.definition
        self.where = where  # the columns that find its task instance
        self.result = result
        self.task = scheduler.dag.task_dict[result.id]
        self.stub = self.simulation.stubs.of(result.id)
        self.holds_slot = False
        self.killed = False
        self._events: list[Event] = []
        self._waits_at_poke = 0

    def start(self) -> None:
        self.holds_slot = True
        self._fiber = self.clock.spawn(Fiber(self._work, on_wait=self._note_wait))

    def stop(self) -> None:
        """Its run is over."""
        self.killed = self._fiber.stopping = True
        self.clock.wake(self._fiber)

    def note_rendered(self, fields: dict[str, Any]) -> None:
        self.result.rendered = fields

    def note_xcom(self, key: str, value: Any) -> None:
        self.result.xcoms[key] = value

    def note_error(self, error: BaseException) -> None:
        self.result.error = error

    def note_poke(self, idle_for: float | None) -> None:
        """A poke has failed. For `idle_for` seconds, more will too, unless someone else acts."""
        self._fiber.has_timeout, self._fiber.idle_for = True, idle_for
        if self._fiber.waits > self._waits_at_poke:  # one that never sleeps would spin until its timeout
            self.simulation.watchdog.count_afresh()
        self._waits_at_poke = self._fiber.waits
        if len(self._events) < _MOST_EVENTS:
            self._events.append(Event("poke", self.clock.elapsed, self.clock.elapsed, self.result.name))

    def expect_trigger(self, dag_id: str) -> None:
        self.simulation.expect_trigger(dag_id, self.scheduler)

    def _work(self) -> None:
        self._log = self.simulation.workers.new_log()
        try:
            with self.scheduler.timeout(self._time_out):
                self._try()
        except Stopped:
            pass
        except (Blocked, EndlessWait) as error:
            self.killed = True
            raise self.simulation.hang(f"Task {self.result.name!r}", error, self._read_log()) from None
        finally:
            self.result.log += self._read_log()
            self._log.unlink()
            self.scheduler.events += self._events
            self.scheduler.ended(self)

    def _try(self) -> None:
        result, began = self.result, self.clock.elapsed
        result.tries += 1
        result.started = result.started or self.clock.now()
        result.error, result.xcoms, result.stubbed = None, {}, bool(self.stub)
        try:
            state = self._execute()
            while state in ("up_for_reschedule", "deferred"):
                self._free_slot()
                if state == "deferred":
                    Deferral(self._load(), self.simulation).wait(result.name, self._log)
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
            ti.task = self.task
            self._fiber.on_wait = lambda start, end: self._events.append(Event("retry", start, end, result.name))
            self._sleep_until(ti.next_retry_datetime())

    def _execute(self) -> str:
        self.holds_slot = True
        self._fiber.idle_for = None
        self.simulation.watchdog.count_afresh()
        ti = self._load(state="queued", queued_dttm=self.clock.now())
        supervisor = versions.Supervisor(ti, self.scheduler.dag, self.definition.parsed.tasks[ti.task_id].is_mapped)
        ended = self._in_a_worker(lambda line: TaskCode(self, line).run(supervisor), supervisor)
        if self._fiber.stopping:  # whatever Airflow or the task made of that
            raise Stopped
        if self.simulation.watchdog.blocked is self._fiber:
            raise Blocked
        if self.result.error:
            traceback.clear_frames(self.result.error.__traceback__)  # inline, its locals would keep connections open
        state = str(self._load().state)
        if state in ("queued", "running") or (ended.code and not self.result.error):
            return self._after_death(ended, state, supervisor)
        return state

    def _after_death(self, ended: Exit, state: str, supervisor: Any) -> str:
        """As the scheduler does when a worker ends without a word."""
        error = ended.as_error()
        with self._log.open("a") as log:
            log.write(f"{error}\n")
        if state != "success":
            self.result.error = self.result.error or error
        if state in ("queued", "running"):
            if callbacks := versions.fail_lost_task(self._load(), self.task, supervisor, str(error).partition("\n")[0]):
                self._in_a_worker(lambda line: callbacks(self.definition.load()), versions.Supervisor())
            if (state := str(self._load().state)) in ("queued", "running"):
                self._load(state=(state := "failed"), end_date=self.clock.now())
        return state

    def _in_a_worker(self, work: Any, supervisor: Any) -> Exit:
        job = Job(
            work, [self, self.simulation.virtualenvs], self.result.name, self._log, self.simulation.inline, supervisor
        )
        return self.simulation.workers.run(job)

    def _load(self, **changes: Any) -> Any:
        with create_session() as session:
            ti = session.scalars(select(TaskInstance).filter_by(**self.where)).one()
            for column, value in changes.items():
                setattr(ti, column, value)
            return ti

    def _read_log(self) -> str:
        return str(versions.redact(self._log.read_text(encoding="utf-8", errors="replace")))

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

    def _note_wait(self, start: timedelta, end: timedelta) -> None:
        if len(self._events) > _MOST_EVENTS:
            start = self._events.pop().start
        self._events.append(Event("wait", start, end, self.result.name))
        if self._fiber.idle_for not in (0, math.inf):
            self._fiber.idle_for = None  # the poke that follows may sleep for reasons of its own

    def _time_out(self) -> None:
        with self._log.open("a") as log:
            log.write("Stopped: the run passed its dagrun_timeout\n")
        self.killed = True
        raise Stopped
