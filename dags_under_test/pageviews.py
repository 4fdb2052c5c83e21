"""Count an hour's views of five English Wikipedia pages, from Wikimedia's hourly dump."""

from urllib.request import urlretrieve

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from common import DAG, START, task

PAGES = ("Busan", "Daegu", "Incheon", "Jeju_Island", "Seoul")

with DAG("pageviews", schedule="@hourly", start_date=START, catchup=False, template_searchpath="/tmp"):

    @task
    def download(logical_date=None):
        hour = logical_date.in_timezone("UTC")
        url = f"https://dumps.wikimedia.org/other/pageviews/{hour:%Y/%Y-%m}/pageviews-{hour:%Y%m%d-%H}0000.gz"
        urlretrieve(url, "/tmp/pageviews.gz")

    unpack = BashOperator(task_id="unpack", bash_command="gunzip --force /tmp/pageviews.gz")

    @task
    def count(logical_date=None):
        views = dict.fromkeys(PAGES, 0)
        with open("/tmp/pageviews", encoding="utf-8") as dump:
            for line in dump:
                site, page, number, _ = line.split(" ")
                if site in ("en", "en.m") and page in views:
                    views[page] += int(number)
        with open("/tmp/pageviews.sql", "w") as script:
            for page, number in views.items():
                script.write(f"INSERT INTO pageviews VALUES ('{page}', {number}, '{logical_date.isoformat()}');\n")

    store = SQLExecuteQueryOperator(task_id="store", conn_id="postgres_default", sql="pageviews.sql")

    download() >> unpack >> count() >> store
