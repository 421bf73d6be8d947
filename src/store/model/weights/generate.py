#!/usr/bin/env python3
"""Rewrites the weight tables beside this file from a running MySQL 8 or later.

Usage: generate.py mysql -uroot -S /path/to/socket
"""

import pathlib
import subprocess
import sys

COLLATIONS = ["utf8mb4_0900_ai_ci", "utf8mb4_unicode_ci", "utf8mb4_general_ci", "latin1_swedish_ci", "latin1_bin"]
HEADER = "# Made by generate.py. In hex: first character, count, step of the last weight, weights.\n"


def weights_of(client, collation):
    """Yields (code point, weights) for each character of the collation's character set."""
    charset = collation.split("_")[0]
    source, last, digits = ("latin1", 0xFF, 2) if charset == "latin1" else ("utf32", 0x10FFFF, 4)
    character = f"CHAR(n USING {source})"
    query = f"""
        SET cte_max_recursion_depth = {last + 1};
        WITH RECURSIVE codes (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM codes WHERE n < {last})
        SELECT HEX(CONVERT({character} USING utf32)),
               HEX(WEIGHT_STRING(CONVERT({character} USING {charset}) COLLATE {collation}))
        FROM codes WHERE n NOT BETWEEN {0xD800} AND {0xDFFF}"""
    rows = subprocess.run([*client, "-NBe", query], check=True, stdout=subprocess.PIPE, text=True).stdout
    for code, text in (row.split("\t") for row in rows.splitlines()):
        yield int(code, 16), [int(text[at : at + digits], 16) for at in range(0, len(text), digits)]


def runs_of(characters):
    """Merges neighbours whose last weight stays the same or rises by one."""
    runs = []
    for code, weights in sorted(characters):
        if runs:
            first, count, step, base = runs[-1]
            if code == first + count and len(weights) == len(base) and weights[:-1] == base[:-1]:
                rise = weights[-1] - base[-1] if weights else 0
                step = rise if count == 1 else step
                if step in (0, 1) and rise == step * count:
                    runs[-1] = (first, count + 1, step, base)
                    continue
        runs.append((code, 1, 0, weights))
    return runs


for name in COLLATIONS:
    runs = runs_of(weights_of(sys.argv[1:], name))
    lines = (" ".join(f"{field:x}" for field in [*run[:3], *run[3]]) + "\n" for run in runs)
    pathlib.Path(__file__).with_name(name + ".txt").write_text(HEADER + "".join(lines))
