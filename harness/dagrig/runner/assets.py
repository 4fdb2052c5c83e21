"""The events that a run of an asset's consumer is given. Airflow 2 calls assets datasets."""

from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy import select

from dagrig.runner.internals import AIRFLOW_2, find

_ASSET = "dataset" if AIRFLOW_2 else "asset"
_Event = find(f"airflow.models.{_ASSET}:{_ASSET.title()}Event")
_Timetable = find(f"airflow.timetables.simple:{_ASSET.title()}TriggeredTimetable")


def consume_events(dag: Any, dag_run: Any, session: Any) -> None:
    """As the scheduler does: the events of the assets that the DAG is scheduled on, since its last run."""
    if isinstance(dag.timetable, _Timetable):
        assets = getattr(session.get(DagModel, dag.dag_id), f"schedule_{_ASSET}s")
        is_wanted = getattr(_Event, f"{_ASSET}_id").in_([asset.id for asset in assets])
        events = select(_Event).where(is_wanted, ~_Event.created_dagruns.any(dag_id=dag.dag_id)).order_by(_Event.id)
        getattr(dag_run, f"consumed_{_ASSET}_events").extend(session.scalars(events))
        session.flush()
