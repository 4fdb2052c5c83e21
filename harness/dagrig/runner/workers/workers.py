"""Runs a piece of DAG code in a worker: a fresh fork of the test's process or, inline, that process itself."""

import asyncio
import atexit
import gc
import random
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from dagrig.errors import DagrigError, Hang
from dagrig.hooks.state import process
from dagrig.runner import versions
from dagrig.runner.workers.fork import Fork
from dagrig.runner.workers.inline import own_state_set_aside
from dagrig.runner.workers.line import ForkLine, Line
from dagrig.runner.workers.mirrors import Mirror
from dagrig.sandbox.clock import functions
from dagrig.sandbox.clock.clock import Clock, EndlessWait
from dagrig.sandbox.clock.turn import ATTENTION, Turn
from dagrig.sandbox.clock.waits import Waits
from dagrig.sandbox.clock.watchdog import Blocked
from dagrig.sandbox.sandbox import Sandbox
from dagrig.tracebacks import users_frames

if TYPE_CHECKING:
    from dagrig.runner.runtime import Runtime

MOST_AT_ONCE = 500  # each costs about 20 MB
_FILES_EACH = 5
_numbers = count()
_USUAL_HANDLERS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2)


@dataclass
class Job:
    work: Callable[[Line], object]
    hosts: Sequence[object] = ()  # the objects whose methods it calls over its line
    task: str | None = None  # for messages
    log: Path | None = None
    inline: bool = False
    supervisor: Any = field(default_factory=versions.Supervisor)


class WorkerDied(ChildProcessError):
    """A worker's process ended before its work did."""


@dataclass
class Exit:
    code: int = 0  # if it is negative, a signal ended the process
    stack: list[traceback.FrameSummary] = field(default_factory=list)

    def as_error(self) -> WorkerDied:
        how = f"was ended by {signal.Signals(-self.code).name}" if self.code < 0 else f"exited with code {self.code}"
        return WorkerDied("\n".join([f"Its process {how}.", *_where(self.stack)]))


class Workers:
    def __init__(self, runtime: "Runtime", sandbox: Sandbox, clock: Clock, mirrors: Iterable[Mirror]) -> None:
        self.warnings: list[str] = []  # deprecations, as "Category: message"
        self.alive: list[Fork] = []
        self.sandbox, self._clock, self._output = sandbox, clock, runtime.output
        self._mirrors, self._plugins, self._folder = list(mirrors), runtime.plugins, runtime.workers_folder
        self._limit = runtime.home.settings.task_limit
        self._seed = 0
        self._started: Counter[str | None] = Counter()
        self._tell_warning: Callable[[str], object] = self.warnings.append

    def begin_run(self) -> None:
        """Each worker gets random numbers of its own, which are the same every time if the test has seeded `random`."""
        self._seed, self._started = random.getrandbits(64), Counter()
        self.warnings.clear()

    def new_log(self) -> Path:
        log = self._folder.parent / f"task-{next(_numbers)}.log"
        log.touch()
        return log

    def as_hang(self, who: str, error: BaseException, locks: str = "") -> Hang:
        """The message for a worker that was stopped by a `Blocked` or an `EndlessWait`."""
        if isinstance(error, EndlessWait):
            lines = [f"{who} waits for something that can never happen, and has no timeout."]
        else:
            remedy = "If it needs longer, raise task_limit in [tool.dagrig]."
            lines = [f"{who} was stopped after {self._limit:g} s of real time. {remedy}", locks]
        stack = getattr(error, "stack", None) or traceback.extract_tb(error.__traceback__)
        return Hang("\n".join(filter(None, [*lines, *_where(stack)])))

    def run(self, job: Job) -> Exit:
        """Call inside the sandbox."""
        fiber = self._clock.fiber
        turn = Turn(self._clock, self.sandbox.guard.sleepers) if fiber else None
        with ExitStack() as stack:
            stack.enter_context(self._as(job.task, job.log))
            if fiber and turn:
                fiber.turn = turn
                fiber.set_aside.append(partial(self._as, None, None))
                stack.callback(fiber.set_aside.pop)
                stack.callback(setattr, fiber, "turn", None)
                stack.callback(turn.set_alarm, 0, 0)
            return self._run_inline(job, turn) if job.inline else self._run_forked(job, turn)

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        def note(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if issubclass(category, DeprecationWarning | FutureWarning) or "Deprecat" in category.__name__:
                self._tell_warning(f"{category.__name__}: {message}")

        with warnings.catch_warnings():
            warnings.simplefilter("always")  # pytest's -W error must not change what a task does
            warnings.showwarning = note
            yield

    @contextmanager
    def _as(self, task: str | None, log: Path | None) -> Iterator[None]:
        """Whose the refusals and the output are."""
        before, self.sandbox.task = self.sandbox.task, task
        try:
            with self._output.sent_to(log):
                yield
        finally:
            self.sandbox.task = before

    def _run_inline(self, job: Job, turn: Turn | None) -> Exit:
        line, fiber = Line(), self._clock.fiber
        with ExitStack() as stack:
            stack.enter_context(own_state_set_aside())
            stack.enter_context(versions.talking_to_airflow())
            if fiber and turn:
                turn.interruption = line.stoppable
                stack.enter_context(self._on_the_clock(Waits(line, turn, self._clock)))
                for set_aside in own_state_set_aside, partial(self._on_the_clock, None):
                    fiber.set_aside.append(set_aside)
                    stack.callback(fiber.set_aside.pop)
            job.work(line)
        return Exit()

    @contextmanager
    def _on_the_clock(self, waits: Waits | None) -> Iterator[None]:
        before, process.waits = process.waits, waits
        signal.signal(ATTENTION, _attend)
        try:
            yield
        finally:
            process.waits = before

    def _run_forked(self, job: Job, turn: Turn | None) -> Exit:
        self._make_room()
        self._started[job.task] += 1
        with self._clock.paused(), self._output.sent_to(None):
            for mirror in self._mirrors:
                mirror.before_worker()
            self.sandbox.prepare_worker()
        fork = Fork([*job.hosts, *self._mirrors, self.warnings, self.sandbox, self, turn], self._folder)
        with job.supervisor:
            fork.start(partial(self._work, job, fork, turn))
            self.alive.append(fork)
            try:
                if turn:
                    turn.pid = fork.pid
                job.supervisor.start(fork.process, fork.selector)
                self.sandbox.watch_worker(fork.process, fork.socket)
                code = fork.wait(nullcontext if turn else partial(self._check_limit, fork))
                job.supervisor.finish(code)
                return Exit(code, fork.stack() if code else [])
            except BaseException as error:
                with self._clock.paused():
                    fork.stop()
                vars(error)["stack"] = fork.stack()
                raise
            finally:
                self.alive.remove(fork)
                self.sandbox.worker_ended(fork.process, fork.close())

    def _check_limit(self, fork: Fork) -> None:
        """Outside a run there is no watchdog."""
        if time.monotonic() - fork.last_heard > self._limit:
            raise Blocked

    def _make_room(self) -> None:
        if len(self.alive) >= MOST_AT_ONCE:
            raise DagrigError(
                f"More than {MOST_AT_ONCE} tasks or triggers wait at once, each in a process of its own. "
                "Give the DAG less to map over, or use rig.run(..., inline=True)."
            )
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < (needed := 200 + _FILES_EACH * len(self.alive)):
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (2 * needed if hard < 0 else min(2 * needed, hard), hard))

    def _work(self, job: Job, fork: Fork, turn: Turn | None, line: ForkLine) -> int:
        """All that a worker's process does. It starts outside the sandbox."""
        gc.freeze()  # a collection must not run the finalizers of the test's objects
        _start_afresh()
        _seed(f"{self._seed} {job.task} {self._started[job.task]}")
        self.sandbox.enclose_worker(fork.workers_socket)
        self._clock.follow_in_fork()
        self._tell_warning = lambda text: line.tell(self.warnings.append, text)
        self._plugins.allow()
        for mirror in self._mirrors:
            mirror.enter(line)
        line.at_end = partial(self._leave, line)
        job.supervisor.enter_worker(line)
        with self._on_the_clock(Waits(line, turn, self._clock) if turn else None):
            code = _exit_code_of(partial(job.work, line))
            atexit._run_exitfuncs()
        self._leave(line)
        return code

    def _leave(self, line: ForkLine) -> None:
        for stream in sys.stdout, sys.stderr:
            with suppress(Exception):
                stream.flush()
        for mirror in self._mirrors:
            mirror.leave(line)


def _attend(_: int, frame: FrameType | None) -> None:
    if waits := functions.current.waits:
        waits.attend(frame)


def _start_afresh() -> None:
    """Undo in a new worker what pytest and the test have set up for their own process."""
    for number in _USUAL_HANDLERS:
        signal.signal(number, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    sys.excepthook, sys.unraisablehook = sys.__excepthook__, sys.__unraisablehook__
    threading.excepthook = threading.__excepthook__
    atexit._clear()
    asyncio.set_event_loop_policy(None)


def _seed(text: str) -> None:
    random.seed(text)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(random.getrandbits(32))


def _where(stack: list[traceback.FrameSummary]) -> list[str]:
    lines = "".join(traceback.format_list(users_frames(stack))).rstrip()
    return ["It was at:", lines] if lines else []


def _exit_code_of(work: Callable[[], object]) -> int:
    try:
        work()
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
