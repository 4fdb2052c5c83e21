"""Airflow jobs at the two local times that New York's clock changes skip and repeat. Each tells when it ran."""

import pendulum
from common import DAG, task

NEW_YORK = "America/New_York"

for name, cron in ("at_half_past_one", "30 1 * * *"), ("at_half_past_two", "30 2 * * *"):
    with DAG(name, schedule=cron, start_date=pendulum.datetime(2024, 1, 1, tz=NEW_YORK), catchup=False):

        @task
        def look_at_the_clock():
            return pendulum.now(NEW_YORK).format("MM-DD HH:mm Z")

        look_at_the_clock()
