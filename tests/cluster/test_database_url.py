import uuid

import psycopg
import pytest
from sqlalchemy import make_url

from indexer.catalog.connection_pools import _parse_postgres_url
from indexer.catalog.database import Catalog
from indexer.errors import InvalidRequestError, UnavailableError
from tests.support.backends import find_free_ports


@pytest.mark.parametrize(
    ("hosts", "expected_hosts", "expected_ports"),
    [
        ("h1:5432,h2:5433", "h1,h2", "5432,5433"),
        ("h1,h2:5433", "h1,h2", ",5433"),
        ("[::1]:1,%2Frun%2Fpg", "::1,/run/pg", "1,"),
    ],
)
def test_host_list_is_parsed_like_libpq(hosts, expected_hosts, expected_ports):
    url = _parse_postgres_url(f"postgres://user:a,b%40@{hosts}/db?sslmode=require")

    parameters = url.get_dialect()().create_connect_args(url)[1]

    assert (parameters["host"], parameters["port"]) == (expected_hosts, expected_ports)
    assert (url.password, url.database, parameters["sslmode"]) == ("a,b@", "db", "require")


def test_invalid_port_in_host_list_is_rejected():
    with pytest.raises(InvalidRequestError, match="must have the form"):
        _parse_postgres_url("postgresql://h1:x,h2/db")


def test_second_host_is_used_when_first_is_down(postgres, tmp_path):
    [closed_port] = find_free_ports(1)
    catalog = Catalog(
        tmp_path, postgres.create_database().replace("@", f"@127.0.0.1:{closed_port},")
    )

    with catalog.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM images").scalar() == 0
        connection.connection.driver_connection._probe_server()
    catalog.close()


@pytest.mark.parametrize("privilege", ["CREATE", "ALL"])
def test_missing_privilege_is_named(postgres, tmp_path, privilege):
    owner_url, role = postgres.create_database(), f"role_{uuid.uuid4().hex}"
    with psycopg.connect(owner_url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
        connection.execute(f"REVOKE {privilege} ON SCHEMA public FROM PUBLIC")
    url = make_url(owner_url).set(username=role, password="x")

    with pytest.raises(UnavailableError, match="GRANT USAGE, CREATE ON SCHEMA"):
        Catalog(tmp_path, url.render_as_string(hide_password=False))
