"""Seeded DAGs that mix Airflow's features. None has an end that depends on which of two tasks is quicker."""

import random
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pendulum
from airflow.exceptions import AirflowFailException, AirflowSkipException
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from sdk import DAG, Asset, EmptyOperator, task, task_group

START = datetime(2025, 3, 8, tzinfo=UTC)  # New York changes its clocks the next day
SPAN = ("2025-03-08", "2025-03-13")
MANUAL_DATE = "2025-03-09T09:30:00+00:00"
RULES = (
    *["all_success"] * 6,
    *("all_done", "all_failed", "all_skipped", "always", "none_failed", "none_failed_min_one_success"),
    *("none_skipped", "one_done", "one_failed", "one_success"),
)
ENDS = (*["pass"] * 9, "fail", "fail", "skip", "flaky", "flaky", "give up")


def kind_of(seed):
    """A consumer is started by the DAG before it."""
    return ("once", "cron", "interval", "delta", "manual", "producer", "consumer", "manual", "zoned", "once")[seed % 10]


def act(end, value=None, ti=None):
    if end == "skip":
        raise AirflowSkipException
    if end == "give up":
        raise AirflowFailException
    if end == "fail" or (end == "flaky" and ti.try_number == 1):
        raise ValueError(end)
    ti.xcom_push("try", ti.try_number)
    return {"seen": repr(value), "a_long_key": 1e16, "id": 100.0}


def dates(logical_date=None, data_interval_start=None, data_interval_end=None):
    return [moment and moment.timestamp() for moment in (logical_date, data_interval_start, data_interval_end)]


class Node(NamedTuple):
    last: Any
    may_fail: bool
    may_skip: bool
    value: Any = None  # its XCom


class Builder:
    def __init__(self, seed):
        self.choose, self.nodes, self.count = random.Random(seed), [], 0

    def add_block(self):
        blocks = [self.plain] * 3 + [self.empty, self.branch, self.short_circuit, self.mapped, self.group]
        self.choose.choice([*blocks, self.mapped_group, self.set_up])()

    def name(self, kind):
        self.count += 1
        return f"{kind}_{self.count}"

    def link(self):
        """Some earlier nodes, a trigger rule for what follows them, and what that inherits from them."""
        parents = self.choose.sample(self.nodes, min(len(self.nodes), self.choose.choice([0, 1, 1, 2, 2, 3])))
        rule = self.choose.choice(RULES) if parents else "all_success"
        may_fail, may_skip = any(each.may_fail for each in parents), any(each.may_skip for each in parents)
        if rule == "all_success" and may_fail and may_skip:  # whichever came first would decide
            rule = "none_failed"
        return parents, rule, Node(None, may_fail, may_skip or rule not in ("all_success", "all_done", "always"))

    def step(self, kind="step", **options):
        end = self.choose.choice(ENDS)
        retries = 1 if end == "flaky" else self.choose.choice([0, 0, 1])
        return end, task(act, task_id=self.name(kind), retries=retries, retry_delay=timedelta(seconds=1), **options)

    def keep(self, parents, first, last, inherited, *ends, value=None):
        for parent in parents:
            parent.last >> first
        may_fail = inherited.may_fail or not {"fail", "give up"}.isdisjoint(ends)
        self.nodes.append(Node(last, may_fail, inherited.may_skip or "skip" in ends, value))

    def plain(self):
        parents, rule, inherited = self.link()
        end, step = self.step(trigger_rule=rule)
        made = step(end, parents[0].value if parents and rule == "all_success" else None)
        self.keep(parents, made, made, inherited, end, value=made)

    def empty(self):
        parents, rule, inherited = self.link()
        made = EmptyOperator(task_id=self.name("empty"), trigger_rule=rule)
        self.keep(parents, made, made, inherited)

    def branch(self):
        parents, rule, inherited = self.link()
        end, step = self.step("side")
        sides = [step(end).operator, EmptyOperator(task_id=self.name("side"))]
        chosen = self.choose.choice([[sides[0].task_id], [sides[1].task_id], [side.task_id for side in sides], None])
        made = task.branch(lambda: chosen, task_id=self.name("branch"), trigger_rule=rule)()
        made >> sides
        self.keep(parents, made, sides[0], inherited, end, "skip")
        self.keep([], None, sides[1], inherited, "skip")

    def short_circuit(self):
        parents, rule, inherited = self.link()
        goes_on, (end, step) = self.choose.random() < 0.5, self.step()
        options = {"trigger_rule": rule, "ignore_downstream_trigger_rules": False}
        made = task.short_circuit(lambda: goes_on, task_id=self.name("circuit"), **options)()
        self.keep(parents, made, made >> step(end), inherited, end, "skip")

    def ends_to_map_over(self):
        parents, rule, inherited = self.link()
        odd_one = self.choose.choice(["pass", "pass", "fail", "skip", "flaky"])
        ends = self.choose.choice([[], ["pass"], ["pass", odd_one], [odd_one, "pass", "pass"]])
        return parents, inherited, ends or ["skip"], task(lambda: ends, task_id=self.name("list"), trigger_rule=rule)()

    def mapped(self):
        parents, inherited, ends, listing = self.ends_to_map_over()
        each = self.step("each")[1].override(retries=1).expand(end=listing)
        total = task(lambda values: len(values), task_id=self.name("total"))(each)
        self.keep(parents, listing, total, inherited, *ends, value=total)

    def mapped_group(self):
        parents, inherited, ends, listing = self.ends_to_map_over()

        @task_group(group_id=self.name("groups"))
        def pair(end):
            return self.step()[1]("pass", self.step()[1].override(retries=1)(end))

        self.keep(parents, listing, pair.expand(end=listing), inherited, *ends)

    def group(self):
        parents, rule, inherited = self.link()
        (first_end, first), (second_end, second) = self.step(trigger_rule=rule), self.step()

        @task_group(group_id=self.name("group"))
        def pair():
            second(second_end, first(first_end))

        made = pair()
        self.keep(parents, made, made, inherited, first_end, second_end)

    def set_up(self):
        (ends, steps) = zip(*(self.step(kind) for kind in ("set_up", "work", "tear_down")), strict=True)
        opening, work, closing = (step(end) for end, step in zip(ends, steps, strict=True))
        opening >> work >> closing.as_teardown(setups=opening, on_failure_fail_dagrun=self.choose.random() < 0.5)
        self.keep([], None, work, Node(None, False, False), *ends)


def build(seed):
    kind = kind_of(seed)
    schedule, days = {
        "cron": ("30 6 * * *", 1),
        "interval": (CronDataIntervalTimetable("0 3 * * *", "UTC"), 2),
        "delta": (DeltaDataIntervalTimetable(timedelta(hours=30)), 1),
        "zoned": ((CronTriggerTimetable, CronDataIntervalTimetable)[seed // 10 % 2], 2),
        "manual": ((None, CronDataIntervalTimetable("0 0 29 2 *", "UTC"))[seed % 10 == 7], 3),
        "consumer": ([Asset(f"file:///feed_{seed - 1}")], None),
    }.get(kind, ("@once", 1))
    if kind == "zoned":
        schedule = schedule("30 2 * * *", timezone=pendulum.timezone("America/New_York"))
    end = days and START + timedelta(days=days)
    with DAG(f"generated_{seed}", schedule=schedule, start_date=START, end_date=end, catchup=True) as dag:
        builder = Builder(seed)
        for _ in range(builder.choose.randint(2, 4)):
            builder.add_block()
        if kind == "producer":
            EmptyOperator(task_id="publish", outlets=[Asset(f"file:///feed_{seed}")])
        elif kind != "consumer":
            task(dates)()
    return dag
