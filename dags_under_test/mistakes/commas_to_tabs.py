"""Mistake: the CSV is made tab-separated by replacing every comma, those inside titles too."""

from airflow.providers.postgres.hooks.postgres import PostgresHook
from common import DAG, START, task

with DAG("commas_to_tabs", schedule=None, start_date=START):

    @task
    def load():
        with open("/opt/airflow/files/shop.csv", encoding="utf-8") as source:
            _header, *lines = source
        with open("/tmp/shop.tsv", "w", encoding="utf-8") as target:
            target.writelines(line.replace(",", "\t") for line in lines)
        PostgresHook().bulk_load("nshopping.search", "/tmp/shop.tsv")

    load()
