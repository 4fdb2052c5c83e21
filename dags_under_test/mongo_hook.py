"""Store a dated document through `MongoHook`."""

from datetime import UTC, datetime

from airflow.providers.mongo.hooks.mongo import MongoHook
from common import DAG, START, task

with DAG("mongo_hook", schedule="@daily", start_date=START, catchup=False):

    @task
    def insert():
        document = {"text": "안녕하세요", "tags": ["airflow", "hook"], "date": datetime.now(UTC)}
        with MongoHook(mongo_conn_id="mongo_default") as hook:
            return str(hook.insert_one("test_coll", document, mongo_db="test").inserted_id)

    insert()
