"""Store a dated document, with an operator that has MongoDB's address written in it."""

from common import DAG, START
from operators.mongo_insert import MongoInsertOperator

with DAG("mongo_direct", schedule="@daily", start_date=START, catchup=False):
    MongoInsertOperator(
        task_id="insert",
        database="test",
        collection="test_coll",
        document={"text": "안녕하세요", "tags": ["airflow", "pymongo"]},
    )
