"""Wait an hour for a note in a home folder, then print it."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from common import DAG, START

NOTE = "/home/analyst/inbox/note.txt"

with DAG("file_sensor", schedule="@daily", start_date=START, catchup=False):
    wait = FileSensor(task_id="wait", filepath=NOTE, poke_interval=60, timeout=60 * 60)
    show = BashOperator(task_id="show", bash_command=f"cat {NOTE}")

    wait >> show
