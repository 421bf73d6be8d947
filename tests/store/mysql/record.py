#!/usr/bin/env python3
"""Records what a running MySQL 8 or later answers, for the store's tests to compare with.

Usage: record.py mysql -uroot -S /path/to/socket
"""

import json
import pathlib
import random
import re
import subprocess
import sys

COLLATIONS = """utf8mb4_0900_ai_ci utf8mb4_0900_bin utf8mb4_bin utf8mb4_general_ci utf8mb4_unicode_ci
    utf8mb3_general_ci utf8mb3_bin utf8mb3_unicode_ci latin1_swedish_ci latin1_bin ascii_general_ci ascii_bin""".split()
ALPHABET = "aAbsSeEzZ09 \t\0_-[~" + "äÄåöüÿßéæŒ€\u00a0\u00ad" + "и\u0306й\u0301l·ıİǆﬁ中丁가각\u1100\u1161เก\ufffdﷺ" + "😀😁𠀀"
LIMITS = {"utf8mb4": 0x110000, "utf8mb3": 0x10000, "ascii": 0x80}

# A leading quote marks text, and `e` a double. Other literals are exact numbers.
NUMBERS = """0|1|-1|127|128|-129|255|256|2147483648|9223372036854775807|9223372036854775808|18446744073709551615
|18446744073709551616|-9223372036854775809|0.5|1.5|2.5|-0.4|-0.5|999.994|999.995|0.5e0|1.5e0|2.5e0|1.005e0|1e14|1e15|1e16
|1e-15|1e-16|1.5e-15|1.2345678901234567e-7|1.2345678901234567e15|1.2345678e7|1e30|1e39|-1e308|1e-320|0.1e0|16777217
|12345678901234567890123456789012345.123456789012345678901234567890|'|' |'12|' 12 |'+12|'12abc|'abc|'1.5|'2.5|'.5|'5.|'1e2|'1e-2|'-0|'1e400|'0x10|'1,5"""
MOMENTS = """'2024-02-29|'2023-02-29|'2024-1-2|'24-1-2|'70/1/2|'20240102|'240102|'20240102030405|'240102030405.5|'2024-01-02 03:04:05
|'2024-01-02T03:04:05.678901|'2024-01-02 3:4|'2024-01-02 03|'2024-01-02 23:59:59.5|'2024-01-02 23:59:59.9999995|'2024-01-02 24:00:00
|'9999-12-31 23:59:59.9|'0000-00-00|'2024-00-01|'0001-01-01|'1970-01-01 00:00:00|'1970-01-01 00:00:01|'2038-01-19 03:14:07
|'2038-01-19 03:14:08|'2024-01-02x|'2024-01|'|'soon|' 2024-01-02 |20240102|240102|102|20240102030405|20240102030405.678|0|5"""
TIMES = """'01:02:03|'1:2|'-01:02:03.456|'838:59:59|'839:00:00|'-838:59:59|'838:59:59.5|'2 03:04:05|'2 03|'10203|'59|'60|'1:60:00
|'00:00:59.9995|'-00:00:00.4|'2024-01-02 03:04:05|'noon|10203|-10203.5|0|61"""
YEARS = "0|1|69|70|99|100|1900|1901|2155|2156|-1|'0|'00|'0000|'2024|'24|'x|2024.5"
TEXTS = "'|'abc|'abcd|'ab |'abc   |' a|'äöü|'äöüß|'äöü |'€|'中|'😀|123|1234|1.5|1.5e0"
JSON = r"""'{"b":1,"aa":[1,2.50,1e2,null],"a":{"x":true},"b":2}|'"a\u00e9\n\/\u0001"|' [ ] |'{}|'1.0|'-5|'18446744073709551615|'18446744073709551616|'1e-7|'1e20|'{a:1}|'|'[1,]|1"""
CASES = {
    NUMBERS: ["tinyint", "tinyint unsigned", "int", "bigint", "bigint unsigned", "decimal(5,2)", "decimal(65,30)", "float", "double"],
    MOMENTS: ["date", "datetime", "datetime(3)", "timestamp"],
    TIMES: ["time", "time(3)"],
    YEARS: ["year"],
    TEXTS: ["char(3)", "varchar(3)", "varchar(3) charset latin1", "varchar(3) charset utf8mb3", "binary(3)", "varbinary(3)"],
    "'a|'A|'b |'c|'|'2|'3|1|2|3|0": ["enum('a','b')"],
    JSON: ["json"],
}


def run(script):
    command = [*sys.argv[1:], "-NB", "--force", "--default-character-set=utf8mb4"]
    return subprocess.run(command, input=script, capture_output=True, text=True)


def text(value):
    return f"CONVERT(x'{value.encode().hex()}' USING utf8mb4)"


def conversions():
    """Yields [type, literal, the stored text or the error number]."""
    for literals, types in CASES.items():
        literals = literals.replace("\n", "").split("|")
        values = [text(literal[1:]) if literal.startswith("'") else literal for literal in literals]
        for column in types:
            inserts = "".join(f"INSERT INTO t VALUES ({number}, {value});\n" for number, value in enumerate(values))
            start = f"CREATE DATABASE recording; USE recording; SET time_zone = '+00:00'; CREATE TABLE t (n INT, c {column});\n"
            # A conversion to text would lay floats out differently.
            plain = column in ("float", "double")
            result = run(f"{start}{inserts}SELECT n, {'c' if plain else 'HEX(CONVERT(c USING utf8mb4))'} FROM t; DROP DATABASE recording")
            errors = re.findall(r"ERROR (\d+) \(\w+\) at line (\d+)", result.stderr)
            answers = {int(line) - 2: int(code) for code, line in errors}
            for number, stored in (row.split("\t") for row in result.stdout.splitlines()):
                answers[int(number)] = stored if plain else bytes.fromhex(stored).decode()
            yield from ([column, literal, answers[number]] for number, literal in enumerate(literals))


def orders():
    """Yields [collation, groups of equal texts in rising order]."""
    for collation in COLLATIONS:
        charset, chance = collation.split("_")[0], random.Random(1)
        fits = lambda c: ord(c) < LIMITS[charset] if charset in LIMITS else c.encode("cp1252", "ignore")
        letters = list(filter(fits, ALPHABET))
        texts = {"", *letters, "ss", "ae", "fi", "a ", "a  b", "a b", "a \t", "a\t"}
        texts |= {a + b for a, b in ["и\u0306", "l·", "\u1100\u1161", "เก", "กเ"] if fits(a) and fits(b)}
        texts = sorted(texts | {"".join(chance.choices(letters, k=chance.randint(2, 4))) for _ in range(150)})
        rows = " UNION ALL ".join(f"SELECT {n} n, CONVERT({text(t)} USING {charset}) COLLATE {collation} c" for n, t in enumerate(texts))
        ranks = run(f"WITH t AS ({rows}) SELECT a.n, SUM(b.c < a.c) FROM t a, t b GROUP BY a.n ORDER BY 2, 1")
        groups = {}
        for number, rank in (row.split("\t") for row in ranks.stdout.splitlines()):
            groups.setdefault(rank, []).append(texts[int(number)])
        yield [collation, list(groups.values())]


for name, records in [("conversions", conversions()), ("orders", orders())]:
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    pathlib.Path(__file__).with_name(name + ".jsonl").write_text(lines)
