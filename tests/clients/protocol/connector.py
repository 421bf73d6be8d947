"""Uses Connector/Python with compression. Arguments: the port, root's password and a file of rows."""

# This comes first, or Python loads the system's OpenSSL, which may be too old for it.
import _mysql_connector  # noqa: F401

import random
import sys

import mysql.connector
from mysql.connector.abstracts import MySQLConnectionAbstract

ROWS = 20_000


def work(db: MySQLConnectionAbstract, file: str) -> None:
    cursor = db.cursor()
    cursor.execute("TRUNCATE copy")
    cursor.execute("LOAD DATA LOCAL INFILE %s INTO TABLE copy", (file,))
    db.commit()
    for reader in [cursor, db.cursor(prepared=True)]:
        reader.execute("SELECT * FROM copy WHERE id > %s", (0,))
        assert reader.fetchall() == [(id, f"{id:0>100}") for id in range(1, ROWS + 1)]
    for length in [0, 30, 70_000, 8_500_000]:
        value = random.Random(length).randbytes(length).hex()
        cursor.execute("SELECT %s AS v", (value,))
        assert cursor.fetchall() == [(value,)]
    try:
        cursor.execute("SELEC")
    except mysql.connector.ProgrammingError as error:
        assert error.errno == 1064
    db.ping()


def main(port: str, password: str, file: str) -> None:
    assert mysql.connector.HAVE_CEXT
    login = {"host": "127.0.0.1", "port": int(port), "user": "root", "password": password, "database": "app"}
    for pure in [True, False]:
        for plain in [True, False]:
            options = {"compress": True, "use_pure": pure, "ssl_disabled": plain, "allow_local_infile": True}
            with mysql.connector.connect(**login, **options) as db:
                work(db, file)
            print("pure" if pure else "C", "plain" if plain else "TLS")


main(*sys.argv[1:])
