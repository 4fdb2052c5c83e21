"""Every run stages its day in the same file, so runs that overlap load each other's."""

from pathlib import Path

from airflow.providers.postgres.hooks.postgres import PostgresHook
from common import DAG, START, task

STAGED = Path("/tmp/staged.txt")

with DAG("shared_temp_file", schedule="0 12 * * *", start_date=START, catchup=False):

    @task
    def stage(ds=None):
        STAGED.write_text(ds)

    @task
    def load():
        PostgresHook().run("INSERT INTO totals VALUES (%s, 1)", parameters=[STAGED.read_text()])

    stage() >> load()
