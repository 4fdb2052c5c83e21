"""Load shop.csv in one transaction. The run's conf says how the file was saved, and whether to keep the old rows."""

from common import DAG, START, task
from hooks.csv_postgres import CsvPostgresHook

with DAG(
    "shop_csv_load",
    schedule=None,
    start_date=START,
    params={"delimiter": ",", "header": True, "encoding": "utf-8", "replace": True},
):

    @task
    def load(params=None):
        return CsvPostgresHook().load_csv("nshopping.search", "/opt/airflow/files/shop.csv", **params)

    load()
