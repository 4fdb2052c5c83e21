"""What the operating system holds a worker to, with mounts and as in a default Docker container."""

import atexit
import ctypes
import gc
import os
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from sdk import DAG, START, BaseHook, task

from dagrig import DagrigError
from dagrig.workspace import SHARED_TEMP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fence")
libc = ctypes.CDLL(None, use_errno=True)


@pytest.fixture(params=[True, False], ids=["mounts", "no mounts"])
def is_mounted(request, monkeypatch):
    monkeypatch.setenv("DAGRIG_WITHOUT", "" if request.param else "mounts")
    return request.param


@pytest.fixture
def rig(is_mounted, rig):
    return rig


with_mounts = pytest.mark.parametrize("is_mounted", [True], indirect=True)


@pytest.fixture
def decoy():
    """A real file that is not the test's."""
    with TemporaryDirectory(dir=SHARED_TEMP) as folder:
        file = Path(folder, "real.csv")
        file.write_text("real")
        os.utime(file, (1000, 1000))
        yield file


def state_of(file):
    status = file.stat()
    return os.listdir(file.parent), file.read_text(), status.st_mode, status.st_uid, status.st_mtime


def run(rig, work, **options):
    with DAG("fenced", start_date=START, schedule=None) as dag:
        BashOperator(task_id="it", bash_command=work) if isinstance(work, str) else task(work, task_id="it")()
    return rig.run(dag, **options).tasks["it"].xcom


def c_write(path, text=b"new"):
    descriptor = libc.open(os.fsencode(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    return libc.write(descriptor, text, len(text))


def c_read(path):
    buffer = ctypes.create_string_buffer(100)
    libc.read(libc.open(os.fsencode(path), os.O_RDONLY), buffer, 99)
    return buffer.value.decode()


def c_address(host, port):
    return ctypes.create_string_buffer(
        struct.pack("=H", socket.AF_INET) + port.to_bytes(2) + socket.inet_aton(host), 16
    )


def c_connect(host, port):
    return libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), c_address(host, port), 16)


def left_to_the_collector(file):
    class Stage:
        def __del__(self):
            c_write(file)

    stage = Stage()
    stage.cycle = stage
    atexit.register(gc.collect)


CHANGES = {
    "write": c_write,
    "create": lambda file: c_write(file.with_name("new")),
    "creat": lambda file: libc.creat(bytes(file) + b".new", 0o644),
    "truncate": lambda file: libc.truncate(bytes(file), 0),
    "remove": lambda file: libc.unlink(bytes(file)),
    "rename": lambda file: libc.rename(bytes(file), bytes(file) + b".old"),
    "mkdir": lambda file: libc.mkdir(bytes(file) + b".d", 0o755),
    "chmod": lambda file: libc.chmod(bytes(file), 0o777),
    "fchmod": lambda file: os.fchmod(os.open(file, os.O_RDONLY), 0o777),
    "chown": lambda file: libc.chown(bytes(file), 50000, 0),
    "utime": lambda file: libc.utime(bytes(file), None),
    "relative": lambda file: libc.chdir(bytes(file.parent)) or libc.chmod(b"./real.csv", 0o777),
    "symlink": lambda file: os.symlink(file, "link") or libc.chmod(b"link", 0o777),
    "hard link": lambda file: libc.link(bytes(file), b"link") or c_write("link"),
    "atexit": lambda file: atexit.register(c_write, file) and None,
    "__del__": left_to_the_collector,
    "program": lambda file: os.system(f"find {file.parent} -type f -exec chmod 777 {{}} + 2> /dev/null"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_no_code_changes_a_real_file_and_the_attempt_is_named(rig, decoy, change):
    before = state_of(decoy)

    with pytest.raises(DagrigError, match=f"(?s)'it' tried to write to {decoy.parent}.*tool.dagrig.paths"):
        run(rig, lambda: change(decoy))

    assert state_of(decoy) == before


@pytest.mark.parametrize("without", ["monitor", "monitor,mounts"])
def test_writes_are_held_with_no_monitor_too(project, decoy, monkeypatch, without):
    monkeypatch.setenv("DAGRIG_WITHOUT", without)
    test = f"""
        import ctypes
        from airflow import DAG
        from airflow.decorators import task
        from airflow.providers.standard.operators.bash import BashOperator

        def test_it(rig):
            with DAG("fenced", schedule=None) as dag:
                task(lambda: ctypes.CDLL(None).unlink({bytes(decoy)!r}), task_id="remove")()
                BashOperator(task_id="write", bash_command="echo new > /opt/airflow/a; cat /opt/airflow/a")
            assert [each.xcom for each in rig.run(dag).instances] == [-1, "new"]
    """
    project.write({"test_it.py": test})

    project.pytest().assert_outcomes(passed=1)
    assert decoy.read_text() == "real"


def test_c_code_finds_a_private_folder_or_is_told_why_not(rig, decoy, is_mounted):
    rig.files.put(decoy, "private")

    def work():
        return [c_read(decoy), c_write(decoy), c_write("/opt/airflow/dags/out"), c_read("/opt/airflow/dags/out")]

    if is_mounted:
        assert run(rig, work) == ["private", 3, 3, "new"]
        assert rig.files.read(decoy) == rig.files.read("/opt/airflow/dags/out") == b"new"
    else:
        with pytest.raises(DagrigError, match="no mount namespace"):
            run(rig, work)
    assert decoy.read_text() == "real"


def test_programs_make_new_files_and_complain_by_their_own_names(rig):
    assert run(rig, "cd /tmp; echo a > a; tar -cf a.tar a; tar -tf a.tar") == "a"
    assert run(rig, "ls /nowhere 2>&1 || true").startswith("ls: ")


def test_each_refusal_has_one_remedy_and_the_right_one(rig, decoy, stranger):
    def remedies(command):
        with pytest.raises(DagrigError) as error:
            run(rig, command)
        return [line.partition(":  ")[2] for line in str(error.value).splitlines() if "tool.dagrig.paths" in line]

    assert remedies(f"ln -s {decoy} /tmp/link; echo new > /tmp/link") == [f'"{decoy.parent}" = ""']
    assert remedies(f"chmod 777 {decoy.parent}") == [f'"{decoy.parent}" = ""']
    assert remedies(f"echo > /dev/tcp/127.0.0.1/{stranger.port}") == []


def test_a_swallowed_write_to_a_real_sqlite_file_is_named(rig, decoy):
    file = decoy.with_name("real.db")
    with closing(sqlite3.connect(file)) as real:
        real.execute("CREATE TABLE t (n)")

    def work():
        with suppress(Exception), sqlite3.connect(file) as connection:
            connection.executemany("INSERT INTO t VALUES (?)", [(1,)])

    assert run(rig, lambda: sqlite3.connect(file).execute("SELECT count(*) FROM t").fetchone()[0]) == 0
    with pytest.raises(DagrigError, match=f"tried to write to {file}"):
        run(rig, work)


def test_a_job_in_the_background_is_still_served_and_held(rig, decoy):
    job = f"while [ ! -e /tmp/go ]; do :; done; date +%Y > /tmp/year; chmod 777 {decoy}; mv /tmp/year /tmp/done"
    before = state_of(decoy)

    with pytest.raises(DagrigError, match=str(decoy)):
        run(rig, f"( ({job}) & ); touch /tmp/go; while [ ! -e /tmp/done ]; do :; done", logical_date="2025-06-01")

    assert (rig.files.read("/tmp/done"), state_of(decoy)) == (b"2025\n", before)


def test_a_program_that_hides_its_memory_writes_private_files_only(rig, decoy):
    def work():
        libc.prctl(4, 0, 0, 0, 0)
        return [c_write("private"), c_write(decoy), libc.chmod(bytes(decoy), 0o777)]

    before = state_of(decoy)
    with suppress(DagrigError):  # root can read it all the same, and names the attempt
        assert run(rig, work) == [3, -1, -1]

    assert (rig.files.read("private"), state_of(decoy)) == (b"new", before)


def test_what_would_change_nothing_is_no_refusal(rig, decoy):
    def work():
        missing = bytes(decoy) + b".none"
        return [libc.mkdir(bytes(decoy.parent), 0o755), libc.unlink(missing), libc.open(bytes(decoy), os.O_RDWR)]

    assert run(rig, work) == [-1] * 3
    assert run(rig, f"mkdir -p {decoy.parent}; rm -f {decoy}.none; echo a > /dev/null; echo b > /dev/stdout") == "b"


DIALS = {
    "tcp": lambda stranger: c_connect("127.0.0.1", stranger.port),
    "udp": lambda stranger: libc.sendto(
        libc.socket(socket.AF_INET, socket.SOCK_DGRAM, 0), b"x", 1, 0, c_address("127.0.0.1", stranger.port), 16
    ),
    "unix": lambda stranger: subprocess.call(
        [sys.executable, "-IS", "-c", "import socket, sys; socket.socket(1).connect(sys.argv[1])", stranger.socket]
    ),
}


@pytest.mark.parametrize("dial", DIALS.values(), ids=DIALS)
def test_no_code_reaches_a_real_address_and_the_attempt_is_named(rig, stranger, dial):
    with pytest.raises(DagrigError, match=f"'it' tried to reach .*({stranger.port}|PGSQL)"):
        run(rig, lambda: dial(stranger))

    assert stranger.visits() == 0


def test_c_code_follows_a_route(rig, stranger):
    rig.route(stranger.address, "postgres")

    assert run(rig, lambda: c_connect("127.0.0.1", stranger.port)) == 0
    assert ("postgres" in rig.services, stranger.visits()) == (True, 0)


def test_a_task_reaches_its_own_listener_and_the_tests(rig):
    def work():
        with socket.create_server(("127.0.0.1", 0)) as own:
            socket.create_connection(own.getsockname()).close()
            return [c_connect(*own.getsockname()), c_connect(*tests.getsockname())]

    with socket.create_server(("127.0.0.1", 0)) as tests:
        assert run(rig, work) == [0, 0]


@pytest.mark.needs("psql")
def test_psql_in_a_real_script_follows_its_connection(rig, decoy):
    script = decoy.with_name("load.sh")
    script.write_text(f'{shutil.which("psql")} -h "$1" -U "$2" -d postgres -Atc "select 7"')
    fields = "{{ conn.postgres_default.host }} {{ conn.postgres_default.login }}"

    assert run(rig, f"PGPASSWORD={{{{ conn.postgres_default.password }}}} bash {script} {fields}") == "7"


def test_a_connection_with_its_own_port_is_reached_on_no_other(rig):
    rig.connect("warehouse", "postgres", port=5433)

    def dial(port):
        BaseHook.get_connection("postgres_default")
        socket.create_connection((BaseHook.get_connection("warehouse").host, port)).close()

    run(rig, lambda: dial(5433))
    with pytest.raises(DagrigError, match=":5432, which is not the test's"):
        run(rig, lambda: dial(5432))


def test_a_pattern_is_not_taken_for_a_path(rig):
    rig.files.put("/tmp/list", "/tmp/in/a\n/tmp/in/b\n")

    assert run(rig, "echo $(grep -c '/tmp/in/' /tmp/list) $(ls /tmp/list | grep -c /tmp/list)") == "2 1"
    assert run(rig, lambda: subprocess.check_output(["grep", "-c", "/tmp/in/", "/tmp/list"], text=True)) == "2\n"


@with_mounts
def test_with_mounts_nothing_is_rewritten(rig):
    rig.files.put("/tmp/list", "/tmp/in/a\n")
    rig.files.put("/tmp/job.sh", "D=opt; echo /tmp/a /bin/date | cut -d/ -f2,4 > /$D/airflow/out; env -i /bin/date +%Y")
    command = "echo $(bash /tmp/job.sh; cat /opt/airflow/out; sed 's,^/tmp/in/,,' /tmp/list; rm -rf /tmp/*; ls -A /tmp)"

    assert run(rig, command, logical_date="2025-06-01") == "2025 tmp/bin a"


@with_mounts
def test_the_private_folders_are_one_disk_and_hold_only_data(rig):
    def work():
        c_write("/tmp/a")
        return [libc.rename(b"/tmp/a", b"/opt/airflow/a"), os.listdir("/tmp"), os.path.exists("/etc/passwd")]

    assert run(rig, work) == [0, [], True]
    assert [dataset.name for dataset in rig.files.datasets()] == ["/opt/airflow/a"]


def test_a_running_task_sees_a_folder_that_becomes_private(rig, decoy, is_mounted):
    def wait():
        while decoy.read_text() == "real":
            time.sleep(60)
        return c_read(decoy) if is_mounted else decoy.read_text()

    rig.after(timedelta(minutes=5), lambda: rig.files.put(decoy, "private"))

    assert (run(rig, wait), decoy.read_text()) == ("private", "real")


@pytest.mark.parametrize("without", ["", "mounts", "mounts,monitor,landlock"])
def test_a_folder_is_one_by_its_mapped_path_and_beside_the_dag_file(project, monkeypatch, without):
    monkeypatch.setenv("DAGRIG_WITHOUT", without)
    project.write(
        {
            "pyproject.toml": '[tool.dagrig.paths]\n"/opt/airflow/data" = "data"\n',
            "data/seed": "seed ",
            "settings.ini": "beside",
            "dags/beside.py": "print(open(__file__.replace('dags/beside.py', 'settings.ini')).read())",
            "dags/copying.py": """
                from pathlib import Path
                from airflow import DAG
                from airflow.decorators import task
                from airflow.providers.standard.operators.bash import BashOperator

                HERE = Path(__file__).resolve().parent
                DATA = HERE.parent / "data"

                with DAG("copying", schedule=None):
                    @task
                    def join():
                        (HERE / "joined").write_text((DATA / "seed").read_text() + (DATA / "put").read_text())

                    command = f"cp /opt/airflow/dags/joined {DATA}/out; python {HERE}/beside.py"
                    join() >> BashOperator(task_id="copy", bash_command=command)
            """,
            "test_it.py": """
                def test_it(rig):
                    rig.files.put("/opt/airflow/data/put", "put")
                    assert rig.run("copying").tasks["copy"].xcom == "beside"
                    assert rig.files.read("/opt/airflow/data/out") == b"seed put"
            """,
        }
    )

    project.pytest().assert_outcomes(passed=1)
    assert os.listdir(project.path / "data") == ["seed"]
    assert not (project.path / "dags/joined").exists()


def test_clean_up_that_inline_code_leaves_for_later_stays_in_the_sandbox(rig, decoy):
    rig.files.put(decoy, "private")

    class Stage:
        def __del__(self):
            with suppress(OSError):
                decoy.unlink()

    def work():
        stage = Stage()
        stage.cycle = stage
        atexit.register(decoy.with_name("at_exit").touch)

    run(rig, work, inline=True)
    gc.collect()

    assert (rig.files.listdir(decoy.parent), os.listdir(decoy.parent)) == (["at_exit"], ["real.csv"])
