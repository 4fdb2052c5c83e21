"""What the scenarios share."""

from importlib.metadata import version
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "mongomock: also runs with --dagrig-mongo=mock")


@pytest.fixture
def shop(rig):
    """The empty table that the shop DAGs load."""
    rig.postgres.execute(Path("fixtures/shop.sql"))
    return rig.postgres.table("nshopping.search")


@pytest.fixture(scope="session")
def major_version():
    """For the few scenarios whose right outcome depends on what is installed."""
    return lambda package: int(version(package).split(".")[0])
