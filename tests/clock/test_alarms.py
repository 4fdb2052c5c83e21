"""Alarms and timers follow the run's clock."""

import signal
import subprocess
import threading
import time
from datetime import timedelta

import pytest
from sdk import DAG, START, task

pytestmark = pytest.mark.parametrize("inline", [False, True], ids=["worker", "inline"])


def run(rig, function, inline, expect="success"):
    """The task's result, and the minutes that it took."""
    with DAG("ringing", start_date=START, schedule=None) as dag:
        task(function, task_id="it")()
    ended = rig.run(dag, expect=expect, inline=inline).tasks["it"]
    return ended.xcom or ended.error, round(ended.elapsed / timedelta(minutes=1))


def give_up(*_):
    raise TimeoutError


@pytest.mark.parametrize("wait", [lambda: time.sleep(6000), lambda: subprocess.run(["sleep", "6000"])])
def test_an_alarm_cuts_a_wait_short(rig, inline, wait):
    def work():
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(120)
        wait()

    error, minutes = run(rig, work, inline, "failed")

    assert (type(error), minutes) == (TimeoutError, 2)


def test_an_alarm_cuts_real_work_short(rig, inline):
    def work():
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        threading.Event().wait()

    assert isinstance(run(rig, work, inline, "failed")[0], TimeoutError)


def test_a_sleep_goes_on_after_each_ring_and_an_alarm_can_be_called_off(rig, inline):
    def work():
        rings = []
        signal.signal(signal.SIGALRM, lambda *_: rings.append(1))
        signal.setitimer(signal.ITIMER_REAL, 60, 600)
        time.sleep(1500)
        left = signal.alarm(0)
        time.sleep(1500)
        return [len(rings), round(left / 60), signal.getitimer(signal.ITIMER_REAL)[0]]

    assert run(rig, work, inline) == ([3, 6, 0], 50)


def test_timers_fire_during_a_sleep_unless_they_are_cancelled(rig, inline):
    def work():
        began, fired = time.time(), []
        timers = [
            threading.Timer(at, lambda: fired.append(round((time.time() - began) / 60))) for at in (600, 120, 900)
        ]
        for timer in timers:
            timer.start()
        time.sleep(700)
        timers[2].cancel()
        time.sleep(3500)
        return fired

    assert run(rig, work, inline) == ([2, 10], 70)


@pytest.mark.parametrize("wait", [lambda timer, event: timer.join(), lambda timer, event: event.wait(7200)])
def test_a_wait_for_a_timer_takes_no_real_time(rig, inline, wait):
    def work():
        event = threading.Event()
        timer = threading.Timer(3600, event.set)
        timer.start()
        wait(timer, event)
        return event.is_set()

    assert run(rig, work, inline) == (True, 60)


def test_a_timer_does_not_outrun_real_work(rig, inline):
    def work():
        done, late = threading.Event(), threading.Event()
        watchdog = threading.Timer(3600, late.set)
        watchdog.start()
        threading.Thread(target=lambda: threading.Event().wait(0.3) or done.set()).start()
        done.wait()
        watchdog.cancel()
        return not late.is_set()

    assert run(rig, work, inline) == (True, 0)


def test_a_timer_can_kill_a_sleeping_program(rig, inline):
    def work():
        with subprocess.Popen(["sleep", "6000"]) as program:
            threading.Timer(300, program.kill).start()
            return program.wait()

    assert run(rig, work, inline) == (-signal.SIGKILL, 5)
