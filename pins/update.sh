#!/bin/bash
# Write the pins of every tox environment again, with the newest releases that are known to work. Needs uv.
set -euo pipefail
cd "$(dirname "$0")"

pin() { # NAME REQUIREMENT...
    printf '%s\n' "${@:2}" | uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
        --extra all ../pyproject.toml common.in - >"$1.txt"
}

pin airflow211 apache-airflow==2.11.2 'cryptography<51'
pin airflow30 apache-airflow==3.0.6 'cryptography<51' 'fastapi<0.118'
pin airflow31 apache-airflow==3.1.8 'cryptography<51'
pin airflow32 apache-airflow==3.2.2 'fastapi<0.137' 'cadwyn<7.1'
pin airflow33 apache-airflow==3.3.2
pin airflow34 apache-airflow==3.4.1 mypy ruff types-psutil types-pyyaml
pin oldest apache-airflow==2.11.2 'cryptography<51' 'paramiko<4' apache-airflow-providers-{postgres==5.14.0,mongo==4.2.2,sftp==5.1.1,ssh==4.0.0}
# The newest Airflow that every peer in the benchmark supports.
pin bench apache-airflow==3.3.1 'pytest-airflow-in-a-box[airflow3]==0.13.1'
