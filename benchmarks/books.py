"""Sums and writes of the ledger: python benchmarks/books.py [sqlite] [postgres]"""

import sqlite3
import sys
import tempfile
import time
from pathlib import Path

from common import TOKWISE, best, run, support
from live import latency

processes, upstream = support("processes"), support("upstream")

# A year of entries; `n` counts them, and `{step}` is the milliseconds between two.
CALLS = """(id, at, tokenizer, source, tool, baseline, before_tokens, after_tokens)
SELECT {id}, 1765000000000 + n * {step}, 'o200k_base', 'server-' || n % 5, 'tool-' || n % 23, 'reference',
n * 7 % 4000, n * 13 % 3900"""
REQUESTS = """(id, at, labels, tokenizer, api, model, conversation, input_tokens, cache_read_tokens, cache_write_tokens,
output_tokens, cost, cleared_results, saved_tokens, saved)
SELECT {id}, 1765000000000 + n * {step}, ('{{"team":"t' || n % 12 || '"}}'){json}, 'claude-3', 'anthropic',
'model-' || n % 4, 'c' || n / 100, 90000 + n % 999, 85000, 4000, n % 900, 70000000 + n % 9999, n % 40, n % 30000,
n % 9000000 - 2000000"""


def fill_sqlite(path: Path, table: str, columns: str) -> None:
    run(TOKWISE, "mcp", "--ledger", path, "--", "true")
    numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)"
    with sqlite3.connect(path) as connection:
        select = columns.format(id=f"printf('%s%031d', '{table[0]}', n)", step=31_000, json="")
        connection.execute(f"{numbers} INSERT INTO {table} {select} FROM numbers")
    connection.close()


def sums(name: str, ledger: str | Path, groupings: list[str], runs: int) -> None:
    times = {
        by or "total": best(runs, TOKWISE, "savings", "--json", "--ledger", ledger, *(["--by", by] if by else []))
        for by in groupings
    }
    print(f"{name}: " + ", ".join(f"{by} {done.seconds:.2f} s" for by, done in times.items()), flush=True)


def sqlite(folder: Path) -> None:
    for table, columns, groupings in (
        ("calls", CALLS, ["", "tool", "day"]),
        ("requests", REQUESTS, ["", "model", "day"]),
    ):
        fill_sqlite(folder / f"{table}.db", table, columns)
        sums(f"SQLite, a million {table}", folder / f"{table}.db", groupings, 3)
        with sqlite3.connect(folder / f"{table}.db") as connection:
            start = time.perf_counter()
            connection.execute(f"SELECT count(*), sum(seq) FROM {table} GROUP BY at / 86400000").fetchall()
            print(f"  beside one sum by day with SQLite's own GROUP BY: {time.perf_counter() - start:.2f} s")


def postgres(folder: Path) -> None:
    with processes.Postgres() as database:
        print("with the state in PostgreSQL:")
        latency(folder / "proxy", upstream.Upstream(remembers=False), "--ledger", database.url)
        fill_sqlite(folder / "import.db", "requests", REQUESTS)
        imported = run(TOKWISE, "ledger", "import", folder / "import.db", "--ledger", database.url)
        print(f"PostgreSQL takes {1_000_000 / imported.seconds:,.0f} entries a second from one writer", flush=True)
        select = REQUESTS.format(id="lpad(n::text, 32, 'x')", step=3_444, json="::jsonb")
        database.sql(f"INSERT INTO tokwise_requests {select} FROM generate_series(1, 9000000::bigint) AS n")
        database.sql("VACUUM ANALYZE")
        size = database.sql("SELECT pg_size_pretty(pg_total_relation_size('tokwise_requests'))")
        print(f"10 million requests take {size}")
        sums("PostgreSQL, 10 million requests", database.url, ["", "label:team", "day"], 1)
        week = run(TOKWISE, "savings", "--since", "2026-11-23", "--ledger", database.url)
        print(f"the last week alone: {week.seconds:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for measure in (sqlite, postgres):
            if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
                measure(Path(folder))


if __name__ == "__main__":
    main()
