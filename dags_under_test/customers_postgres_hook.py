"""Read five customers through `PostgresHook.get_conn`."""

from contextlib import closing

from airflow.providers.postgres.hooks.postgres import PostgresHook
from common import START, dag, task


@dag(schedule="@once", start_date=START)
def customers_postgres_hook():
    @task
    def read():
        with closing(PostgresHook("crm").get_conn()) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT id, name, city FROM customers ORDER BY id LIMIT 5")
            return [list(row) for row in cursor]

    read()


customers_postgres_hook()
