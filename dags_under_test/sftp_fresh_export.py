"""Wait two hours for an export that was written today, in a folder that also holds older ones and other files."""

from airflow.providers.sftp.sensors.sftp import SFTPSensor
from common import DAG, START

with DAG("sftp_fresh_export", schedule="@daily", start_date=START, catchup=False):
    SFTPSensor(
        task_id="wait",
        path="/outbox",
        file_pattern="shop_*.csv",
        newer_than="{{ data_interval_end.isoformat() }}",
        poke_interval=10 * 60,
        timeout=2 * 60 * 60,
    )
