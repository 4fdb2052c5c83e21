"""What differs between Airflow 2 and 3, under one set of names."""

from typing import TYPE_CHECKING

from dagrig.runner.internals import AIRFLOW_2, find

if TYPE_CHECKING or not AIRFLOW_2:
    from dagrig.runner import airflow3 as _airflow
else:
    from dagrig.runner import airflow2 as _airflow

DAG = _airflow.DAG
DagBag = _airflow.DagBag
DagContext = _airflow.DagContext
BaseSensorOperator = _airflow.BaseSensorOperator
Timeout = _airflow.Timeout
TaskTimeout = find("airflow.sdk.exceptions:AirflowTaskTimeout", "airflow.exceptions:AirflowTaskTimeout")
ParamValidationError = find("airflow.sdk.exceptions:ParamValidationError", "airflow.exceptions:ParamValidationError")
RunningInstance = _airflow.RunningInstance
CURRENT_CONTEXT = _airflow.CURRENT_CONTEXT
TEST_MODULE = _airflow.TEST_MODULE
SchedulersDag = _airflow.SchedulersDag
TRIGGER_TIMED_OUT = _airflow.TRIGGER_TIMED_OUT
redact = _airflow.redact
forget_secrets = _airflow.forget_secrets
install = _airflow.install
timetable_of = _airflow.timetable_of
register = _airflow.register
before_a_trigger = _airflow.before_a_trigger
call_test = _airflow.call_test
run_instance = _airflow.run_instance
load_trigger = _airflow.load_trigger
report_timeout = _airflow.report_timeout
talking_to_airflow = _airflow.talking_to_airflow
connection_set_aside = _airflow.connection_set_aside
