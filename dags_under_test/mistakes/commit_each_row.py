"""Mistake: each row is committed by itself, so a retry stores the first ones again."""

import csv
from contextlib import closing
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from common import DAG, START, task

with DAG("commit_each_row", schedule=None, start_date=START):

    @task(retries=1, retry_delay=timedelta(minutes=5))
    def load():
        with open("/opt/airflow/files/shop.csv", encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        insert = f"INSERT INTO nshopping.search VALUES ({', '.join(['%s'] * len(header))})"
        with closing(PostgresHook().get_conn()) as connection:
            for row in rows:
                connection.cursor().execute(insert, [cell or None for cell in row])
                connection.commit()

    load()
