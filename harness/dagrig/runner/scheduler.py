"""One `dag.test()` call. Airflow's loop still decides what may run; this runs it as a scheduler and workers would."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow import settings
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils.state import State
from airflow.utils.types import DagRunType
from sqlalchemy import select

from dagrig.errors import DagrigError, Hang
from dagrig.results import Event, Run, Task, Tasks
from dagrig.runner import versions
from dagrig.runner.assets import consume_events
from dagrig.runner.attempt import Attempt
from dagrig.runner.dates import Dates
from dagrig.runner.definition import Definition
from dagrig.runner.internals import AIRFLOW_2, RELEASE, patch
from dagrig.runner.parsing import Outline
from dagrig.runner.sessions import session_set_aside
from dagrig.runner.workers.workers import Job
from dagrig.sandbox.clock.clock import EndlessWait
from dagrig.sandbox.clock.fiber import Fiber
from dagrig.sandbox.clock.watchdog import Blocked

if TYPE_CHECKING:
    from dagrig.runner.simulation import Simulation

Key = tuple[str, int, Any]  # task id, map index and, since Airflow 3.4, region
_current: ContextVar["Scheduler | None"] = ContextVar("scheduler", default=None)
_BEFORE_ANY_RUN = datetime(1971, 1, 1, tzinfo=UTC)


def install() -> None:
    def create_run(create: Callable[..., Any], dag: Any, *args: Any, **fields: Any) -> Any:
        scheduler = _current.get()
        if not scheduler or scheduler.dag_run:  # a listener may trigger a run
            return create(dag, *args, **fields)
        scheduler.dag_run = scheduler._create_run(create, dag, fields)
        return scheduler.dag_run

    def run_task(run: Callable[..., Any], **arguments: Any) -> Any:
        scheduler = _current.get()
        return scheduler._queue(arguments["ti"]) if scheduler else run(**arguments)

    def update_state(update: Callable[..., Any], dag_run: Any, **arguments: Any) -> Any:
        scheduler = _current.get()
        if not scheduler or dag_run is not scheduler.dag_run:
            return update(dag_run, **arguments)
        dag_run.dag = scheduler.dag
        decide = partial(update, dag_run, **arguments, execute_callbacks=False)
        scheduler._ready = scheduler._next_tasks(decide, arguments["session"])
        return scheduler._ready, None

    def get_task_instances(get: Callable[..., Any], dag_run: Any, *args: Any, **options: Any) -> Any:
        scheduler = _current.get()
        if scheduler and scheduler._ready:
            ready, scheduler._ready = scheduler._ready, []
            return ready
        return get(dag_run, *args, **options)

    patch(versions.SchedulersDag, "create_dagrun", create_run)  # dag.test() makes a manual run, an interval early
    patch(versions.TEST_MODULE, "_run_task", run_task)  # it runs each task to its end, in the order of a set
    patch(DagRun, "update_state", update_state)  # it polls, in real time
    patch(DagRun, "get_task_instances", get_task_instances)  # it loads every task again to find those just scheduled


def is_scheduling() -> bool:
    return _current.get() is not None


class Scheduler:
    """Starts a new run on `dates`, or carries out one that a task has triggered, by its database id."""

    def __init__(self, simulation: "Simulation", definition: Definition, dates: Dates | int, conf: Any = None) -> None:
        self.simulation = simulation
        self.clock = simulation.clock
        self.definition = definition
        self.dag = definition.dag
        self.dag_run: Any = None
        self.triggered: list[Run] = []
        self.events: list[Event] = []
        self._dates, self._conf = dates, conf
        self._outlines = definition.parsed.tasks
        self._order = {task_id: place for place, task_id in enumerate(self._outlines)}
        self._results: dict[Key, Task] = {}
        self._attempts: dict[Key, Attempt] = {}  # waiting for a slot, or under way
        self._queued: list[tuple[Any, Attempt]] = []
        self._started: list[Attempt] = []
        self._ready: list[Any] = []
        self._killed: set[Key] = set()

    def start(self, deliver: Callable[[Run], object]) -> None:
        def work() -> None:
            _current.set(self)
            self._began = self.clock.now()
            # dag.test() clears the run of the date that it is given, which must not be the triggered one.
            new = self._dates if isinstance(self._dates, Dates) else None
            try:
                versions.call_test(self.dag, new.logical if new else _BEFORE_ANY_RUN, self._began, self._conf)
                deliver(self._result())
            except (Blocked, EndlessWait) as error:
                raise self.simulation.hang(f"The run of {self.dag.dag_id!r}", error, "") from None
            finally:
                settings.Session.remove()

        self._fiber = self.clock.spawn(Fiber(work, session_set_aside))

    def timeout(self, expire: Callable[[], object]) -> AbstractContextManager[None]:
        left = self._time_left()
        return nullcontext() if left is None else self.clock.deadline(left, expire)

    def start_what_fits(self) -> None:
        waiting = []
        for entry in self._queued:
            if self._has_slot(entry[1]):
                self._started.append(entry[1])
                entry[1].start()
            else:
                waiting.append(entry)
        self._queued = waiting

    def ended(self, attempt: Attempt) -> None:
        key = attempt.where["task_id"], attempt.where["map_index"], attempt.where.get("region_id")
        del self._attempts[key]
        self._started.remove(attempt)
        if attempt.killed:
            self._killed.add(key)
        self.clock.wake(self._fiber)

    def _create_run(self, create: Callable[..., Any], dag: Any, fields: dict[str, Any]) -> Any:
        if not isinstance(dates := self._dates, Dates):
            triggered = fields["session"].get(DagRun, dates)
            triggered.state, triggered.start_date, triggered.dag = "running", self._began, dag
            return triggered
        run_type = DagRunType.SCHEDULED if dates.is_scheduled and self._conf is None else DagRunType.MANUAL
        kind = {"run_type": run_type, "data_interval": dates.interval}
        run_id = dag.timetable.generate_run_id(logical_date=dates.logical, run_after=dates.start, **kind)
        by_hand = {"external_trigger": run_type is DagRunType.MANUAL} if AIRFLOW_2 else {}
        try:
            dag_run = create(dag, **fields | kind | by_hand | {"run_id": run_id, "start_date": self._began})
        except (versions.ParamValidationError, ValueError) as error:
            cause = str(error).splitlines()[0]
            remedy = " Correct it in conf=." if "param" in cause else ""
            raise DagrigError(f"Airflow refuses to start {dag.dag_id!r}. {cause}.{remedy}") from None
        if not dates.is_scheduled:
            consume_events(dag, dag_run, fields["session"])
        return dag_run

    def _queue(self, ti: Any) -> None:
        key = _key(ti)
        if key not in self._attempts:
            where = {"dag_id": ti.dag_id, "run_id": ti.run_id, "task_id": ti.task_id, "map_index": ti.map_index}
            where |= {"region_id": key[2]} if key[2] is not None else {}
            self._attempts[key] = attempt = Attempt(self, where, self._result_of(ti))
            self._queued.append(((-ti.priority_weight, self._order[ti.task_id], ti.map_index), attempt))

    def _has_slot(self, attempt: Attempt) -> bool:
        holders = [other.task for other in self._started if other.holds_slot]
        limits = (attempt.task.max_active_tis_per_dag, attempt.task.max_active_tis_per_dagrun)
        return len(holders) < self.dag.max_active_tasks and all(
            sum(task is attempt.task for task in holders) < limit for limit in limits if limit
        )

    def _next_tasks(self, update_state: Callable[[], Any], session: Any) -> list[Any]:
        """Let time pass until Airflow has tasks to schedule, or the run is over."""
        self._queued.sort(key=lambda entry: entry[0])
        states = None
        settled = False
        while True:
            self.simulation.watchdog.count_afresh()
            self._wait(settled)
            session.expire_all()
            if (left := self._time_left()) is not None and (left <= 0 or self._killed):
                self._time_out(session)
                return []
            schedulable, request = update_state()
            if ready := [ti for ti in schedulable if _key(ti) not in self._attempts]:
                return ready
            if self.dag_run.state != "running":  # with fail_fast, tasks may still be under way
                session.commit()
                self._stop_tasks()
                self._call_back(request)
                return []
            # A skip or a failure may take several rounds to reach the end of the graph.
            session.commit()
            run = {"dag_id": self.dag_run.dag_id, "run_id": self.dag_run.run_id}
            previous, states = states, Counter(session.scalars(select(TaskInstance.state).filter_by(**run)))
            settled = states == previous

    def _wait(self, settled: bool) -> None:
        self.start_what_fits()
        if self._attempts:
            self.clock.park() if settled else self.clock.give_way()
            # Airflow's decision costs as much as all of the run's tasks together, so drain a long queue first.
            while len(self._queued) > self.dag.max_active_tasks and not self._started and not self._killed:
                self.start_what_fits()
                self.clock.give_way()
        elif settled and (left := self._time_left()) is not None:
            self.clock.sleep(max(left, 0) + 0.001)
        elif settled:
            raise Hang(self._why_stuck())

    def _time_left(self) -> float | None:
        limit = self.dag.dagrun_timeout
        return (self._began + limit - self.clock.now()).total_seconds() if limit else None

    def _stop_tasks(self) -> None:
        self._queued.clear()
        for attempt in self._started:
            attempt.stop()
        while self._started:
            self.clock.park()

    def _time_out(self, session: Any) -> None:
        """As the scheduler does."""
        self._stop_tasks()
        session.expire_all()
        for ti in self.dag_run.get_task_instances(session=session):
            is_unfinished = ti.state in State.unfinished and (ti.state or RELEASE >= (3, 2))  # earlier ones miss NULL
            if is_unfinished or _key(ti) in self._killed:
                ti.state = "skipped"
        self.dag_run.set_state("failed")
        session.merge(self.dag_run)
        session.commit()
        self.simulation.hints.append(f"The run passed its dagrun_timeout of {self.dag.dagrun_timeout}.")
        if self.dag.has_on_failure_callback:
            self._call_back(versions.timeout_request(self.dag_run, session))

    def _call_back(self, request: Any) -> None:
        """The DAG's own callbacks are run by the DAG processor, which imports its file for them."""
        if request:
            job = Job(
                lambda _: versions.run_dag_callbacks(request, self.definition.load()), inline=self.simulation.inline
            )
            _current.set(None)
            with session_set_aside():
                self.simulation.workers.run(job)
            _current.set(self)

    def _why_stuck(self) -> str:
        lines = [f"The run of {self.dag.dag_id!r} can never end. Its tasks wait for:"]
        for ti in self.dag_run.get_task_instances():
            if ti.state in State.unfinished:
                ti.task = self.dag_run.dag.get_task(ti.task_id)
                reasons = [" ".join(status.reason.split()) for status in ti.get_failed_dep_statuses()]
                waits_for_person = "a person's answer; replace it with rig.stub" * (ti.state == "awaiting_input")
                lines.append(f"  {ti.task_id}: {waits_for_person or ' '.join(reasons) or ti.state}")
        return "\n".join(lines)

    def _result_of(self, ti: Any) -> Task:
        if _key(ti) not in self._results:
            self._results[_key(ti)] = _blank(ti.task_id, self._outlines[ti.task_id], ti.map_index)
        return self._results[_key(ti)]

    def _result(self) -> Run:
        instances: dict[str, list[Task]] = {task_id: [] for task_id in self._order}
        for ti in sorted(self.dag_run.get_task_instances(), key=lambda ti: ti.map_index):
            result = self._result_of(ti)
            result.state = ti.state and str(ti.state)
            instances[ti.task_id].append(result)
        tasks = Tasks({name: _summed_up(name, self._outlines[name], found) for name, found in instances.items()})
        dag_run = self.dag_run
        return Run(
            dag_id=dag_run.dag_id,
            run_id=dag_run.run_id,
            state=str(dag_run.state),
            logical_date=dag_run.logical_date and dag_run.logical_date.astimezone(self.dag.timezone),
            started=self._began,
            elapsed=self.clock.now() - self._began,
            tasks=tasks,
            events=sorted(self.events, key=lambda event: event.start),
            triggered=self.triggered,
        )


def _key(ti: Any) -> Key:
    return ti.task_id, ti.map_index, getattr(ti, "region_id", None)


def _blank(task_id: str, outline: Outline, map_index: int = -1) -> Task:
    return Task(task_id, outline.operator, outline.upstream, map_index if map_index >= 0 else None)


def _summed_up(task_id: str, outline: Outline, found: list[Task]) -> Task:
    if len(found) == 1 and not outline.is_mapped:
        return found[0]
    whole = _blank(task_id, outline)
    whole.instances = [instance for instance in found if instance.map_index is not None]
    states = [instance.state for instance in found]
    whole.state = next((state for state in ("failed", "upstream_failed", "success", *states) if state in states), None)
    whole.tries = max((instance.tries for instance in found), default=0)
    whole.stubbed = any(instance.stubbed for instance in found)
    whole.error = next((instance.error for instance in found if instance.error), None)
    whole.log = "".join(instance.log for instance in found)
    whole.started = min((instance.started for instance in found if instance.started), default=None)
    whole.ended = max((instance.ended for instance in found if instance.ended), default=None)
    return whole
