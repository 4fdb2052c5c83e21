"""A document stored by address and by connection id. With --dagrig-mongo=mock, the same tests run on mongomock."""

from datetime import UTC, timedelta

import pytest

pytestmark = pytest.mark.mongomock


@pytest.mark.parametrize(("dag_id", "client"), [("mongo_direct", "pymongo"), ("mongo_hook", "hook")])
def test_stores_a_dated_document(rig, dag_id, client):
    run = rig.run(dag_id, logical_date="2025-01-01")

    [document] = rig.mongo.collection("test.test_coll")
    assert str(document["_id"]) == run.tasks["insert"].xcom
    assert (document["text"], document["tags"]) == ("안녕하세요", ["airflow", client])
    assert abs(document["date"].replace(tzinfo=UTC) - run.started) < timedelta(minutes=1)  # by the run's clock
