from datetime import UTC, datetime

from pymongo import MongoClient

try:
    from airflow.sdk import BaseOperator
except ImportError:  # Airflow 2
    from airflow.models import BaseOperator


class MongoInsertOperator(BaseOperator):
    """Stamps a document with the time and stores it in the MongoDB that runs beside the worker."""

    def __init__(self, *, database, collection, document, **kwargs):
        super().__init__(**kwargs)
        self.database = database
        self.collection = collection
        self.document = document

    def execute(self, context):
        with MongoClient("127.0.0.1", 27017) as client:
            result = client[self.database][self.collection].insert_one({**self.document, "date": datetime.now(UTC)})
        return str(result.inserted_id)
