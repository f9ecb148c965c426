import pytest

pytest.register_assert_rewrite("support")

from support import ROW_GROUP, trips  # noqa: E402

import fletch  # noqa: E402


@pytest.fixture(scope="session")
def table():
    """Three row groups."""
    return trips(2 * ROW_GROUP + 5_000)


@pytest.fixture(scope="session")
def stored(table, tmp_path_factory):
    """That table's path, by kind of file."""
    folder, paths = tmp_path_factory.mktemp("stored"), {}
    for kind, name, options in [
        ("fletch", "trips.fletch", {}),
        ("plain", "plain.parquet", {}),
        ("dual", "dual.parquet", {"parquet": "dual"}),
        ("mixed", "mixed.parquet", {"parquet": "compact", "embed": ["id", "fare"]}),
    ]:
        paths[kind] = folder / name
        fletch.write(table, paths[kind], **options)
    return paths


@pytest.fixture(params=["fletch", "plain", "dual", "mixed"])
def path(request, stored):
    return stored[request.param]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.fletch"
