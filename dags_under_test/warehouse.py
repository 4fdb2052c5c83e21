"""Two nightly Airflow jobs of an hour each, which share the one slot of the warehouse's pool."""

import time

from common import DAG, START, task

for name, priority in ("warehouse_vacuum", 1), ("warehouse_reindex", 2):
    with DAG(name, schedule="0 3 * * *", start_date=START, catchup=False):

        @task(pool="warehouse", priority_weight=priority)
        def work():
            time.sleep(3600)

        work()
