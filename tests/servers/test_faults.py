import io
import socket
import time
from datetime import timedelta

import paramiko
import psycopg2
import pymongo
import pytest
from sdk import DAG, BaseHook, task

from dagrig.errors import DagrigError

MINUTE = timedelta(minutes=1)


def run(rig, work, *, retries=0, expect="success"):
    with DAG("faults", schedule=None) as dag:
        task(work, task_id="work", retries=retries, retry_delay=5 * MINUTE)()
    return rig.run(dag, expect=expect).tasks["work"]


def postgres():
    return psycopg2.connect(BaseHook.get_connection("postgres_default").get_uri())


def mongo(**options):
    fields = BaseHook.get_connection("mongo_default")
    return pymongo.MongoClient(fields.host, fields.port, username=fields.login, password=fields.password, **options)


def sftp():
    fields = BaseHook.get_connection("sftp_default")
    transport = paramiko.Transport(socket.create_connection((fields.host, fields.port)))
    transport.connect(username=fields.login, password=fields.password)
    return paramiko.SFTPClient.from_transport(transport)


USES = {
    "postgres": lambda: postgres().cursor().execute("SELECT 1"),
    "mongo": lambda: mongo().shop.items.count_documents({}),
    "sftp": lambda: sftp().listdir(),
}


@pytest.mark.parametrize("kind", USES)
def test_retries_outlast_an_outage_or_do_not(rig, kind):
    rig.service(kind).outage(7 * MINUTE)
    assert run(rig, USES[kind], retries=5).tries == 3

    rig.service(kind).outage(60 * MINUTE)
    assert "refused" in str(run(rig, USES[kind], retries=1, expect="failed").error).lower()

    assert run(rig, USES[kind]).tries == 1  # an outage ends with its run


def test_a_test_with_no_fault_has_no_relay(rig):
    assert rig.postgres.address == rig.postgres.server.address


def test_an_outage_ends_an_open_transaction_but_not_the_tests_own_access(rig):
    rig.postgres.execute("CREATE TABLE t (n int)")
    rig.postgres.outage(MINUTE, after=MINUTE)
    rig.after(1.5 * MINUTE, lambda: rig.postgres.execute("INSERT INTO t VALUES (2)"))

    def work():
        connection = postgres()
        connection.cursor().execute("INSERT INTO t VALUES (1)")
        time.sleep(600)
        connection.commit()

    assert isinstance(run(rig, work, expect="failed").error, psycopg2.OperationalError)
    assert list(rig.postgres.table("t")) == [{"n": 2}]


@pytest.mark.parametrize(
    ("kind", "connect"), [("postgres", postgres), ("mongo", lambda: mongo().shop.items.find({})), ("sftp", sftp)]
)
def test_an_outage_that_only_an_idle_connection_sits_through_never_fired(rig, kind, connect):
    rig.service(kind).outage(MINUTE, after=MINUTE)

    def work():
        connection = connect()
        if kind == "mongo":
            list(connection)
        time.sleep(600)

    with pytest.raises(AssertionError, match=f"never fired(.|\n)*{kind}: outage of 0:01:00 after 0:01:00"):
        run(rig, work)


def test_pymongo_waits_out_a_short_outage_on_the_runs_clock(rig):
    rig.mongo.outage(20, after=MINUTE)

    def work():
        items = mongo().shop.items
        items.insert_one({})
        time.sleep(61)
        items.insert_one({})

    assert timedelta(seconds=79) < run(rig, work).elapsed < timedelta(seconds=90)
    assert len(rig.mongo.collection("shop.items")) == 2


def test_pymongo_gives_up_after_its_own_timeout(rig):
    rig.mongo.outage(60 * MINUTE)
    done = run(rig, lambda: mongo(serverSelectionTimeoutMS=600_000).shop.items.find_one(), expect="failed")
    assert isinstance(done.error, pymongo.errors.ServerSelectionTimeoutError)
    assert 10 * MINUTE <= done.elapsed < 11 * MINUTE


def test_a_routed_client_with_no_login_is_signed_in_and_meets_faults(rig):
    rig.route("mongo:27017", "mongo")
    rig.mongo.outage(2 * MINUTE)
    assert run(rig, lambda: pymongo.MongoClient("mongo").shop.items.insert_one({}) and None, retries=1).tries == 2
    assert len(rig.mongo.collection("shop.items")) == 1


def test_a_cut_load_leaves_no_rows_and_the_retry_passes(rig):
    rig.postgres.execute("CREATE TABLE t (n int)")
    rig.postgres.cut(after_bytes=50_000)

    def work():
        with postgres() as connection:
            connection.cursor().copy_from(io.StringIO("12345\n" * 20_000), "t")

    assert run(rig, work, retries=1).tries == 2
    assert len(rig.postgres.table("t")) == 20_000


def test_a_cut_download_stops_short_of_that_many_bytes(rig):
    rig.sftp.put("/big", b"x" * 1_000_000)
    rig.sftp.cut(after_bytes=300_000)

    def work():
        size, file = 0, sftp().open("/big")
        try:
            while block := file.read(10_000):
                size += len(block)
        except (paramiko.SSHException, EOFError, OSError):
            return size

    assert 250_000 < run(rig, work).xcom < 300_000


def test_a_cut_passes_over_mongos_heartbeats(rig):
    rig.mongo.cut(after_bytes=0)
    done = run(rig, lambda: mongo(retryReads=False).shop.items.find_one(), expect="failed")
    assert isinstance(done.error, pymongo.errors.AutoReconnect)


def test_a_cut_that_no_connection_reaches_fails_the_test(rig):
    rig.postgres.cut(after_bytes=1_000_000)
    with pytest.raises(AssertionError, match="postgres: cut after 1,000,000 bytes"):
        run(rig, USES["postgres"])


def test_a_file_arrives_in_parts_with_the_runs_times(rig):
    rig.sftp.put("/f", b"x" * 1000, after=10 * MINUTE, over=9 * MINUTE)

    def work():
        remote, seen = sftp(), []
        for minutes in 9.5, 1, 4, 10:
            time.sleep(60 * minutes)
            seen += [[file.st_size, round((time.time() - file.st_mtime) / 30)] for file in remote.listdir_attr()]
        return seen

    assert run(rig, work).xcom == [[100, 1], [500, 1], [1000, 11]]


def test_an_upload_follows_its_file_and_is_finished_when_the_run_ends(rig):
    rig.sftp.put("/f", b"x" * 1000, over=60 * MINUTE)
    began = run(rig, lambda: sftp().rename("/f", "/taken") or time.time()).xcom
    assert rig.sftp.listdir() == ["taken"]
    assert len(rig.sftp.read("/taken")) == 1000
    assert round((rig.sftp.locate("/taken").stat().st_mtime - began) / 3600) == 1


def test_an_upload_that_never_began_fails_the_test(rig):
    rig.sftp.put("/f", "x", after=MINUTE, over=MINUTE)
    with pytest.raises(AssertionError, match="/f arriving over"):
        run(rig, lambda: None)


def test_a_checkpoint_arms_earlier_faults_again_and_drops_later_ones(rig):
    rig.postgres.cut(after_bytes=0)
    restore = rig.checkpoint()
    for _ in range(2):
        assert run(rig, USES["postgres"], retries=1).tries == 2
        rig.postgres.outage(MINUTE)
        restore()
    assert run(rig, USES["postgres"], retries=1).tries == 2


@pytest.mark.parametrize(
    "misuse",
    [
        lambda sftp: sftp.outage("5 minutes"),
        lambda sftp: sftp.outage(0),
        lambda sftp: sftp.outage(float("inf")),
        lambda sftp: sftp.put("/f", "x", mtime="yesterday", after=MINUTE),
        lambda sftp: sftp.outage(MINUTE, after=-MINUTE),
        lambda sftp: sftp.cut(after_bytes=-1),
        lambda sftp: sftp.put("/f", "x", over=0),
    ],
)
def test_a_fault_that_makes_no_sense_is_an_error(rig, misuse):
    with pytest.raises(DagrigError):
        misuse(rig.sftp)
