"""Read five customers with `PostgresOperator`. From provider 6.0, which removed it, this file cannot be imported."""

from airflow.providers.postgres.operators.postgres import PostgresOperator
from common import DAG, START, task

with DAG("customers_postgres_operator", schedule="@once", start_date=START):
    read = PostgresOperator(
        task_id="read",
        postgres_conn_id="crm",
        sql="SELECT id, name, city FROM customers ORDER BY id LIMIT 5",
    )

    @task
    def names(ti=None):
        return [name for _, name, _ in ti.xcom_pull(task_ids="read")]

    read >> names()
