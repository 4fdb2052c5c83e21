"""Airflow's own scheduler decides what runs and when. This package gives it a clock, workers and a triggerer."""
