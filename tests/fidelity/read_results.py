"""Waits until a real scheduler has ended the runs of the DAGs named, then writes their results as JSON."""

import json
import sys
import time
from pathlib import Path

from airflow import __version__
from airflow.models import DagRun, xcom
from airflow.utils.session import create_session


def return_value(ti, session):
    where = {"run_id": ti.run_id, "dag_ids": ti.dag_id, "task_ids": ti.task_id, "key": "return_value"}
    if __version__.startswith("2."):
        row = xcom.XCom.get_many(**where, map_indexes=ti.map_index, session=session).first()
        return row and row.value
    rows = session.scalars(xcom.XComModel.get_many(**where, region_id=None)).all()
    return next((row.value for row in rows if row.map_index == ti.map_index), None)


def results(dag_ids):
    with create_session() as session:
        runs = [run for run in session.query(DagRun) if run.dag_id in dag_ids and run.state in ("success", "failed")]
        return {
            run.dag_id: {
                "state": run.state,
                "tasks": {
                    ti.task_id + f"[{ti.map_index}]" * (ti.map_index >= 0): [
                        ti.state,
                        ti.try_number,
                        return_value(ti, session),
                    ]
                    for ti in run.get_task_instances(session=session)
                },
            }
            for run in runs
        }


if __name__ == "__main__":
    file, *dag_ids = sys.argv[1:]
    while len(results(dag_ids)) < len(dag_ids):
        time.sleep(5)
    time.sleep(15)  # for tasks that were killed to report
    Path(file).write_text(json.dumps(results(dag_ids)))
