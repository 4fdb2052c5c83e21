"""Load the morning's export with `bulk_load`. It has that method's flaws: `shop_csv_load` is the mended loader."""

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.python import PythonOperator
from airflow.timetables.interval import CronDataIntervalTimetable
from common import DAG, START


def bulk_load(table, file_path):
    PostgresHook().bulk_load(table, file_path)


with DAG(
    "shop_bulk_load",
    schedule=CronDataIntervalTimetable("0 7 * * *", timezone="Asia/Seoul"),
    start_date=START,
    catchup=False,
):
    PythonOperator(
        task_id="load",
        python_callable=bulk_load,
        op_kwargs={
            "table": "nshopping.search",
            "file_path": "/opt/airflow/files/shop/{{ data_interval_end.in_timezone('Asia/Seoul').format('YYYYMMDD') }}"
            "/shop.tsv",
        },
    )
