"""The triggerer: runs a deferred task's trigger to its first event or its timeout, and hands the task back."""

import asyncio
import logging
from contextlib import aclosing, nullcontext
from datetime import UTC
from typing import Any

from airflow.models.trigger import Trigger
from airflow.utils.session import create_session

from dagrig.runner import sensors, versions
from dagrig.sandbox.clock.clock import Clock

log = logging.getLogger("dagrig")


class _TimedOut(BaseException):
    pass


def run_trigger(ti: Any, clock: Clock) -> None:
    try:
        event = _first_event(ti, clock)
    except _TimedOut:
        _resume_to_fail(ti)
    except Exception as error:
        log.exception("The trigger failed")
        Trigger.submit_failure(ti.trigger_id, exc=error)
    else:
        if event is None:
            Trigger.submit_failure(ti.trigger_id)
        else:
            Trigger.submit_event(ti.trigger_id, event)


def _first_event(ti: Any, clock: Clock) -> Any:
    def time_out() -> None:
        raise _TimedOut

    async def first() -> Any:
        try:
            async with aclosing(trigger.run()) as events:
                return await anext(events, None)
        finally:
            await trigger.cleanup()

    with create_session() as session:
        trigger = versions.load_trigger(session.get(Trigger, ti.trigger_id))
    trigger.task_instance, trigger.trigger_id = ti, ti.trigger_id
    log.info("Waiting for %s", describe(trigger))
    fiber = clock.fiber
    assert fiber
    fiber.idle_for = sensors.trigger_idle_time(trigger)
    # Airflow 2 reads this column back with no zone.
    left = ti.trigger_timeout and (ti.trigger_timeout.replace(tzinfo=UTC) - clock.now()).total_seconds()
    try:
        with versions.talking_to_airflow(), nullcontext() if left is None else clock.deadline(left, time_out):
            return asyncio.run(first())
    finally:
        fiber.idle_for = None


def describe(trigger: Any) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in trigger.serialize()[1].items())
    return f"{type(trigger).__name__}({arguments})"


def _resume_to_fail(ti: Any) -> None:
    """As the scheduler does with a trigger that timed out."""
    with create_session() as session:
        ti = session.merge(ti)
        ti.state, ti.trigger_id = "scheduled", None
        ti.next_method, ti.next_kwargs = "__fail__", {"error": versions.TRIGGER_TIMED_OUT}
