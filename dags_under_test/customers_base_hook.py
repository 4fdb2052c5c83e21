"""Read five customers: the connection from Airflow, the driver by hand."""

from contextlib import closing

import psycopg2
from common import START, BaseHook, dag, task


@dag(schedule="@once", start_date=START)
def customers_base_hook():
    @task
    def read():
        crm = BaseHook.get_connection("crm")
        connection = psycopg2.connect(
            host=crm.host, port=crm.port, dbname=crm.schema, user=crm.login, password=crm.password
        )
        with closing(connection), connection.cursor() as cursor:
            cursor.execute("SELECT id, name, city FROM customers ORDER BY id LIMIT 5")
            return [list(row) for row in cursor]

    read()


customers_base_hook()
