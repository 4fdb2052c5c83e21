"""What a test patches reaches its tasks, and what they do to its doubles comes back."""

import asyncio
import multiprocessing
import os
import sys
import time
from datetime import timedelta
from unittest import mock

import mongomock
import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.sensors.python import PythonSensor
from sdk import DAG, START, task

from dagrig import DagrigError

DAG_FILE = """
from airflow import DAG
from airflow.decorators import task
import rates

def fee():
    return 1

with DAG("pricing", schedule=None) as dag:
    @task
    def price(currency):
        total = rates.rate(currency) + fee()
        if total < 0:
            print("never")
        return total

    price("krw")
"""


def run(rig, *functions, **options):
    with DAG("doubled", start_date=START, schedule=None) as dag:
        for number, function in enumerate(functions):
            task(function, task_id=f"task_{number}", **options)()
    return [each.xcom for each in rig.run(dag).instances]


def test_the_calls_of_a_mock_and_of_its_children_come_back(rig):
    def load():
        with PostgresHook().get_conn() as connection:
            connection.cursor().execute("INSERT", {"id": 1}, connection)

    with mock.patch.object(PostgresHook, "get_conn", autospec=True) as get_conn:
        run(rig, load)

    connection = get_conn.return_value.__enter__.return_value
    connection.cursor.return_value.execute.assert_called_once_with("INSERT", {"id": 1}, connection)
    connection.commit.assert_not_called()
    with pytest.raises(AssertionError):
        get_conn.assert_not_called()
    assert isinstance(get_conn.call_args.args[0], PostgresHook)


def test_calls_from_threads_forks_and_coroutines_come_back(rig):
    called, awaited = mock.Mock(), mock.AsyncMock(side_effect=[1, 2])

    def work():
        child = multiprocessing.get_context("fork").Process(target=called, args=["fork"])
        child.start()
        child.join()
        asyncio.run(asyncio.to_thread(called, "thread"))
        return asyncio.run(awaited("coroutine"))

    assert run(rig, work, work) == [1, 2]
    assert called.mock_calls == [mock.call("fork"), mock.call("thread")] * 2
    assert awaited.await_args_list == [mock.call("coroutine")] * 2


def test_a_list_of_answers_is_used_up_across_tries_and_turns(rig):
    fetch = mock.Mock(side_effect=[OSError, "page"])
    assert run(rig, lambda: fetch(), retries=1) == ["page"]

    count = mock.Mock(side_effect=range(4))
    assert run(rig, *[lambda: [count(), time.sleep(60), count()]] * 2) == [[0, None, 2], [1, None, 3]]


def test_arguments_that_cannot_be_copied_still_tell_what_they_were(rig):
    alert, token = mock.Mock(), object()
    source = mock.Mock(return_value=token)

    run(rig, lambda: alert.first(source()) and None, on_success_callback=lambda context: alert.then(context))

    alert.first.assert_called_once_with(token)
    assert alert.then.call_args.args[0]["ti"].task_id == "task_0"


def test_what_a_task_sets_on_a_mock_comes_back(rig):
    connect = mock.Mock()

    def work():
        connect().autocommit = True
        with open("/tmp/report.csv", "w") as file:  # noqa: PTH123
            connect().upload(file)

    run(rig, work)

    assert connect.return_value.autocommit is True
    assert connect.return_value.upload.call_args.args[0].name == "/tmp/report.csv"


@pytest.mark.parametrize("inline", [False, True])
def test_a_patch_of_the_standard_library_reaches_tasks_and_not_dagrig(rig, inline):
    def work():
        os.makedirs("/data")  # noqa: PTH103
        time.sleep(60)
        return os.listdir("/data")  # noqa: PTH208

    with DAG("doubled", start_date=START, schedule=None) as dag:
        task(work)()
    seen = []
    rig.after(timedelta(seconds=1), lambda: seen.append(os.listdir("/")))  # noqa: PTH208
    with mock.patch("os.listdir", return_value=["n.py"]), mock.patch("os.makedirs") as makedirs:
        assert rig.run(dag, inline=inline).tasks["work"].xcom == ["n.py"]
        assert os.makedirs is makedirs

    makedirs.assert_called_once_with("/data")
    assert seen == [["n.py"]]


def test_open_can_be_patched(rig):
    with mock.patch("builtins.open", mock.mock_open(read_data="secret")):
        assert run(rig, lambda: open("/data/key").read()) == ["secret"]  # noqa: PTH123, SIM115


def test_a_sensor_times_out_on_the_clock_though_sleep_is_patched(rig):
    with DAG("waiting", start_date=START, schedule=None) as dag:
        PythonSensor(task_id="wait", python_callable=lambda: False, poke_interval=600, timeout=3600)

    with mock.patch("time.sleep"):
        wait = rig.run(dag, expect="failed").tasks["wait"]

    assert timedelta(hours=1) <= wait.elapsed < timedelta(hours=2)


def test_a_module_is_the_tests_own_only_if_that_test_imports_it(project):
    project.write(
        {
            "dags/region.py": "import os\nNAME = os.environ.get('AIRFLOW_REGION')\ndef fee():\n    return 1\n",
            "dags/quotas.py": "MOST = {'rows': 1}",
            "dags/showing.py": """
                from airflow import DAG
                from airflow.decorators import task
                import quotas, region

                with DAG("showing", schedule=None):
                    task(lambda: [region.NAME, region.fee(), quotas.MOST["rows"]], task_id="show")()
            """,
            "test_it.py": """
                from unittest import mock
                from quotas import MOST

                def show(rig):
                    return rig.run("showing").tasks["show"].xcom

                def test_a_patch_before_airflow_is_imported(rig):
                    with mock.patch("region.fee", return_value=2):
                        assert show(rig) == [None, 2, 1]

                def test_with_no_rig():
                    import region

                def test_that_leaves_it_to_the_dag(rig, monkeypatch):
                    monkeypatch.setenv("AIRFLOW_REGION", "kr")
                    monkeypatch.setitem(MOST, "rows", 3)
                    assert show(rig) == ["kr", 1, 3]

                def test_that_imports_it_too(rig):
                    import region
                    region.NAME = "by hand"
                    assert show(rig) == ["by hand", 1, 1]
            """,
        }
    )

    project.pytest().assert_outcomes(passed=4)


def test_a_mock_cannot_be_changed_under_a_running_task(rig):
    is_ready = mock.Mock(return_value=False)

    def wait(mode, **options):
        is_ready.return_value = False
        with DAG("waiting", start_date=START, schedule=None) as dag:
            PythonSensor(task_id="wait", python_callable=lambda: is_ready(), mode=mode, timeout=600)
        rig.after(timedelta(seconds=90), lambda: is_ready.configure_mock(return_value=True))
        return rig.run(dag, **options)

    assert wait("reschedule").outcome == wait("poke", inline=True).outcome == "success"
    with pytest.raises(DagrigError, match=r"cannot take effect.*inline=True"):
        wait("poke")


def test_the_tests_own_mongomock_is_shared(rig):
    orders = mongomock.MongoClient().shop.orders
    orders.insert_one({"_id": "seeded"})
    rig.after(timedelta(minutes=1), lambda: orders.insert_one({"_id": "late"}))

    def work():
        orders.insert_one({"_id": "written"})
        time.sleep(600)
        orders.delete_one({"_id": "seeded"})
        return orders.count_documents({})

    assert run(rig, work) == [2]
    assert [order["_id"] for order in orders.find()] == ["written", "late"]


def test_a_patch_takes_effect_or_is_an_error(project):
    project.write(
        {
            "plugins/rates.py": "def rate(currency):\n    return 1400\n",
            "dags/pricing.py": DAG_FILE,
            "test_patches.py": """
                from unittest import mock
                import pytest
                from dagrig import DagrigError

                def price(rig, dag="pricing"):
                    return rig.run(dag).tasks["price"].xcom

                def test_a_module_that_the_dag_imports(rig, monkeypatch):
                    rig.dags["pricing"]
                    with mock.patch("rates.rate", return_value=1) as rate:
                        assert price(rig) == 2
                    rate.assert_called_once_with("krw")
                    monkeypatch.setattr("rates.rate", len)
                    assert price(rig) == 4

                def test_the_dag_file(rig, monkeypatch):
                    monkeypatch.setattr("pricing.fee", lambda: 100)
                    with pytest.raises(DagrigError, match="patch of pricing.fee cannot take effect.*DAG object"):
                        price(rig)
                    import pricing
                    assert price(rig, pricing.dag) == 1500

                @mock.patch("plugins.rates.rate")
                def test_a_module_under_another_name(rate, rig):
                    with pytest.raises(DagrigError, match="patch of plugins.rates.rate.*as 'rates'"):
                        price(rig)

                def test_a_dag_object(rig):
                    rig.dags["pricing"].get_task("price").python_callable = lambda currency: currency
                    assert price(rig) == "krw"
                    assert price(rig) == 1401
            """,
        }
    )

    project.pytest().assert_outcomes(passed=4)


def test_coverage_counts_the_lines_that_tasks_ran(project):
    project.write(
        {
            "plugins/rates.py": "def rate(currency):\n    return 1400\n",
            "dags/pricing.py": DAG_FILE,
            "test_pricing.py": "def test_it(rig): rig.run('pricing')",
        }
    )

    result = project.pytest("--cov=dags", "--cov=plugins", "--cov-branch", "--cov-report=term-missing")

    result.stdout.fnmatch_lines(["dags/pricing.py * 14", "plugins/rates.py *100%"])


def test_a_breakpoint_in_a_task_talks_to_the_terminal_and_so_does_pdb(project):
    project.write(
        {
            "plugins/rates.py": "def rate(currency):\n    breakpoint()\n    return 1400\n",
            "dags/pricing.py": DAG_FILE,
            "test_pricing.py": "def test_it(rig):\n    run = rig.run('pricing')\n    assert False",
        }
    )
    typed = b"p currency * 2\nc\np run.tasks['price'].xcom\nc\n"

    result = project.pytester.run(sys.executable, "-m", "pytest", "--pdb", stdin=typed, timeout=600)

    result.stdout.fnmatch_lines(["*rates.py(3)rate()", "*'krwkrw'", "*1401", "*1 failed*"])
