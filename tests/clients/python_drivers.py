"""Prints what PyMySQL, SQLAlchemy and pandas see. Arguments: the port and root's password."""

import datetime
import decimal
import sys

import pandas
import pymysql
import sqlalchemy

port, password = int(sys.argv[1]), sys.argv[2]


def connect():
    cursor = pymysql.connect(host="127.0.0.1", port=port, user="root", password=password, database="shop").cursor()
    cursor.execute("SET time_zone = '+00:00'")
    return cursor


def show(cursor, query, *arguments):
    cursor.execute(query, arguments or None)
    print([column[0] for column in cursor.description], ascii(cursor.fetchall()))


writer, reader = connect(), connect()
show(reader, "SELECT * FROM products ORDER BY id")
for key in [1, 1.0, "1", decimal.Decimal("1.00"), True, None]:
    show(reader, "SELECT title FROM products WHERE id = %s", key)
show(reader, "SELECT id FROM makers WHERE name IN %s ORDER BY id", ("o'brien \\ sons", "AKESSON", "' OR ''='"))
show(reader, "SELECT id FROM products WHERE created > %s AND photo = %s", datetime.date(2024, 1, 1), b"\0\xff'\\\n\x1a\x80")

# Autocommit is off, so the reader keeps its snapshot until it ends its transaction.
print(writer.executemany("INSERT INTO stock VALUES (%s, %s, %s)", [("east", n, n * 2) for n in range(500)]))
show(writer, "SELECT COUNT(*), SUM(quantity), AVG(quantity) FROM stock")
writer.connection.commit()
show(reader, "SELECT COUNT(*) FROM stock")
reader.connection.rollback()
show(reader, "SELECT COUNT(*) FROM stock")
reader.connection.commit()
try:
    writer.execute("INSERT INTO stock VALUES ('west', 1, 1), ('east', 1, 1)")
except pymysql.IntegrityError as error:
    print(error.args[0])
print(writer.execute("UPDATE stock SET quantity = 0 WHERE product < 3"))
writer.connection.rollback()
writer.connection.ping(reconnect=False)
show(writer, "SELECT * FROM stock WHERE product < 3 ORDER BY store, product")
writer.connection.close()

engine = sqlalchemy.create_engine(f"mysql+pymysql://root:{password}@127.0.0.1:{port}/shop")
frame = pandas.DataFrame(
    {
        "count": [1, -2, 2**40],
        "share": [0.5, None, 1e-3],
        "label": ["it's", None, "naïve 😀"],
        "flag": [True, False, True],
        "seen": pandas.to_datetime(["2024-01-02 03:04:05", None, "1999-12-31 00:00:00"]),
    }
)
for if_exists in ["fail", "replace", "append"]:
    frame.to_sql("frame", engine, if_exists=if_exists)
for query in ["frame", "stock", "SELECT label, SUM(`count`) AS total FROM frame GROUP BY label ORDER BY label"]:
    found = pandas.read_sql(query, engine)
    print(list(found.dtypes.items()))
    print(found.sort_values(list(found.columns[:2])).to_json(orient="values"))

inspector = sqlalchemy.inspect(engine)
print(sorted(inspector.get_table_names()))
print(inspector.get_pk_constraint("stock"))
print(inspector.get_indexes("makers"))
print(inspector.get_foreign_keys("products"))
print([(column["name"], column["nullable"]) for column in inspector.get_columns("products")])
