"""Mistake: the task catches every exception, so the run is green whatever happens."""

from common import DAG, START, task
from hooks.csv_postgres import CsvPostgresHook

with DAG("swallowed_error", schedule=None, start_date=START):

    @task
    def load():
        try:
            CsvPostgresHook().load_csv("nshopping.search", "/opt/airflow/files/shop.csv", delimiter=";")
        except Exception as error:
            print(f"Could not load: {error}")

    load()
