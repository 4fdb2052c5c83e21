"""Record each day's visits at one in the morning. Once they are in, keep the last three days' and total them."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from common import DAG, START, Asset

VISITS = Asset("x-table://visits")
POSTGRES = {"conn_id": "postgres_default"}

with DAG("visits_load", schedule="0 1 * * *", start_date=START, catchup=False, default_args=POSTGRES):
    SQLExecuteQueryOperator(task_id="load", sql="INSERT INTO visits (visitors) VALUES (10)", outlets=[VISITS])

with DAG("visits_total", schedule=[VISITS], start_date=START, catchup=False, default_args=POSTGRES):
    purge = SQLExecuteQueryOperator(task_id="purge", sql="DELETE FROM visits WHERE at < now() - interval '60 hours'")
    purge >> SQLExecuteQueryOperator(
        task_id="total",
        sql="INSERT INTO totals SELECT (now() AT TIME ZONE 'Asia/Seoul')::date, sum(visitors) FROM visits",
    )
