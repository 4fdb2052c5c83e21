"""Read five customers with `SQLExecuteQueryOperator`, and pull them from its XCom."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from common import DAG, START, task

with DAG("customers_sql_operator", schedule="@once", start_date=START):
    read = SQLExecuteQueryOperator(
        task_id="read",
        conn_id="crm",
        sql="SELECT id, name, city FROM customers ORDER BY id LIMIT 5",
    )

    @task
    def names(ti=None):
        return [name for _, name, _ in ti.xcom_pull(task_ids="read")]

    read >> names()
