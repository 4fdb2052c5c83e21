import pytest
from sides import BothSides


@pytest.fixture(scope="session")
def both_sides(request):
    return BothSides(request.config.cache.mkdir("real_airflow"))
