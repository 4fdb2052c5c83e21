"""Rows, files and differences. Knows no server and no Airflow."""
