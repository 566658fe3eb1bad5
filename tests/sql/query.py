"""usage: query.py STATEMENT... Prints the rows of each statement from DuckDB, as one line of JSON objects."""

import json
import sys

import duckdb

for statement in sys.argv[1:]:
    result = duckdb.sql(statement)
    rows = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
    print(json.dumps(rows, default=str))
