"""A custom operator from plugins/."""


def test_returns_and_logs_the_greeting(rig):
    greet = rig.run("hello").tasks["greet"]

    assert greet.xcom == "Hello, Airflow!"
    assert "Greeting sent: Hello, Airflow!" in greet.log


def test_takes_the_name_from_conf(rig):
    run = rig.run("hello", conf={"name": "세계"})

    assert run.tasks["greet"].xcom == "Hello, 세계!"
