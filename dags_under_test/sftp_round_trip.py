"""Wait for a partner's scan, fetch it, and send it back to their archive with its checksum. One DAG a sensor mode."""

import hashlib
from pathlib import Path

from airflow.providers.sftp.operators.sftp import SFTPOperator
from airflow.providers.sftp.sensors.sftp import SFTPSensor
from common import DAG, START, task

REMOTE = "/incoming/scan.bin"
LOCAL = "/tmp/{{ run_id }}/scan.bin"
MODES = {
    "sftp_round_trip": {"mode": "poke"},
    "sftp_round_trip_reschedule": {"mode": "reschedule"},
    "sftp_round_trip_deferrable": {"deferrable": True},
}


@task
def checksum(path):
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    Path(f"{path}.sha256").write_text(f"{digest}  {Path(path).name}\n")
    return digest


for dag_id, mode in MODES.items():
    with DAG(dag_id, schedule="@daily", start_date=START, catchup=False):
        wait = SFTPSensor(
            task_id="wait", sftp_conn_id="partner_sftp", path=REMOTE, poke_interval=10 * 60, timeout=60 * 60, **mode
        )
        get = SFTPOperator(
            task_id="get",
            ssh_conn_id="partner_sftp",
            operation="get",
            remote_filepath=REMOTE,
            local_filepath=LOCAL,
            create_intermediate_dirs=True,
        )
        put = SFTPOperator(
            task_id="put",
            ssh_conn_id="partner_sftp",
            operation="put",
            local_filepath=[LOCAL, f"{LOCAL}.sha256"],
            remote_filepath=["/archive/scan.bin", "/archive/scan.bin.sha256"],
            create_intermediate_dirs=True,
        )

        wait >> get >> checksum(LOCAL) >> put
