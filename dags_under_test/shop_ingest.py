"""Take the day's shop.csv from SFTP into Postgres, then publish the number of products of each brand in MongoDB."""

from datetime import timedelta

from airflow.providers.mongo.hooks.mongo import MongoHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.sftp.operators.sftp import SFTPOperator
from airflow.providers.sftp.sensors.sftp import SFTPSensor
from common import DAG, START, task
from hooks.csv_postgres import CsvPostgresHook

REMOTE = "/outbox/shop.csv"
LOCAL = "/opt/airflow/files/inbox/shop.csv"

with DAG(
    "shop_ingest",
    schedule="@daily",
    start_date=START,
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=5)},
):
    wait = SFTPSensor(task_id="wait", path=REMOTE, mode="reschedule", poke_interval=15 * 60, timeout=6 * 60 * 60)

    download = SFTPOperator(
        task_id="download",
        ssh_conn_id="sftp_default",
        operation="get",
        remote_filepath=REMOTE,
        local_filepath=LOCAL,
        create_intermediate_dirs=True,
    )

    @task
    def load():
        return CsvPostgresHook().load_csv("nshopping.search", LOCAL, replace=True)

    @task
    def count_brands():
        counts = PostgresHook().get_records(
            "SELECT brand, count(*) FROM nshopping.search WHERE brand <> '' GROUP BY brand ORDER BY brand"
        )
        with MongoHook() as mongo:
            collection = mongo.get_collection("brand_counts", mongo_db="shop")
            for brand, products in counts:
                collection.update_one({"brand": brand}, {"$set": {"products": products}}, upsert=True)
            collection.delete_many({"brand": {"$nin": [brand for brand, _ in counts]}})

    wait >> download >> load() >> count_brands()
