"""Mistake: the DDL creates `nshopping_search`, and the load goes to `nshopping.search`."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from common import DAG, START, task
from hooks.csv_postgres import CsvPostgresHook

with DAG("wrong_table", schedule=None, start_date=START):
    create = SQLExecuteQueryOperator(
        task_id="create",
        conn_id="postgres_default",
        sql=[
            "CREATE SCHEMA IF NOT EXISTS nshopping",
            """CREATE TABLE IF NOT EXISTS nshopping_search (
                rank text, title text, link text, image text, lprice text, hprice text, mallName text,
                productId text, productType text, brand text, maker text,
                category1 text, category2 text, category3 text, category4 text
            )""",
        ],
    )

    @task
    def load():
        CsvPostgresHook().load_csv("nshopping.search", "/opt/airflow/files/shop.csv")

    create >> load()
