"""Beside a real scheduler: triggers a plan's manual runs, waits until nothing is left to do, and writes the results."""

import json
import sys
import time
from datetime import datetime
from pathlib import Path

from airflow import __version__
from airflow.api.common.trigger_dag import trigger_dag
from airflow.models import DagModel, DagRun, xcom
from airflow.utils import types
from airflow.utils.session import create_session
from sides import described

AIRFLOW_2 = __version__.startswith("2.")


def trigger(dag_id, moment):
    if AIRFLOW_2:
        trigger_dag(dag_id, execution_date=moment)
    else:
        trigger_dag(dag_id, logical_date=moment, run_after=moment, triggered_by=types.DagRunTriggeredByType.UI)


def xcoms(ti, session):
    where = {"run_id": ti.run_id, "dag_ids": ti.dag_id, "task_ids": ti.task_id}
    if AIRFLOW_2:
        return {row.key: row.value for row in xcom.XCom.get_many(**where, map_indexes=ti.map_index, session=session)}
    from airflow.sdk.serde import deserialize

    where |= {"region_id": ti.region_id} if hasattr(ti, "region_id") else {}  # since 3.4
    rows = session.scalars(xcom.XComModel.get_many(**where))
    return {row.key: deserialize(row.value) for row in rows if row.map_index == ti.map_index}


def result(run, session):
    tasks = [
        [ti.task_id + f"[{ti.map_index}]" * (ti.map_index >= 0), ti.state, ti.try_number, xcoms(ti, session)]
        for ti in run.get_task_instances(session=session)
    ]
    interval = run.data_interval_start and (run.data_interval_start, run.data_interval_end)
    return described(run, interval, tasks) | {"span": [run.queued_at.timestamp(), run.end_date.timestamp()]}


def wait_until(holds, times):
    """It must hold so many times in a row."""
    in_a_row = 0
    while in_a_row < times:
        time.sleep(3)
        with create_session() as session:
            in_a_row = in_a_row + 1 if holds(session) else 0


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    wanted = {*plan["manual"], *plan["scheduled"]}
    wait_until(lambda session: wanted <= {dag.dag_id for dag in session.query(DagModel)}, times=2)
    for dag_id, moment in plan["manual"].items():
        trigger(dag_id, datetime.fromisoformat(moment))
    wait_until(
        lambda session: not session.query(DagRun).filter(DagRun.state.in_(["queued", "running"])).count(), times=5
    )
    with create_session() as session:
        Path(sys.argv[2]).write_text(json.dumps([result(run, session) for run in session.query(DagRun)]))
