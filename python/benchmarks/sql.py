"""Times everyday queries on MovieLens's film ratings, through `Session`, on the CPU and the GPU.

python python/benchmarks/sql.py ratings.parquet --rows 50000000
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from everyday import load
from timing import agree

import fletch

QUERIES = {
    "stars by genre": "SELECT genres, avg(rating) FROM r GROUP BY 1 ORDER BY 1",
    "most rated": "SELECT title, count(*) n FROM r GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10",
    "praise by month": "SELECT date_trunc('month', timestamp), avg(CAST(rating >= 4 AS INT)) "
    "FROM r GROUP BY 1 ORDER BY 1",
    "spread by hour": "SELECT extract(hour FROM timestamp), stddev(rating) FROM r "
    "GROUP BY 1 ORDER BY 1",
    "films by viewer": 'SELECT "userId", count(DISTINCT title) FROM r GROUP BY 1 ORDER BY 1',
    "latest ratings": 'SELECT timestamp, "userId", title, rating FROM r '
    "ORDER BY 1 DESC, 2, 3, 4 LIMIT 20",
    "strong opinions": 'SELECT "userId", genres, avg(abs(rating - 3)) FROM r '
    "GROUP BY 1, 2 HAVING count(*) > 5000 ORDER BY 1, 2",
    "above the film's mean": 'SELECT "userId", count(*) FROM r JOIN (SELECT title, '
    "avg(rating) usual FROM r GROUP BY 1) films USING (title) "
    "WHERE rating > usual + 1.001 GROUP BY 1 ORDER BY 1",
    "comedies": "SELECT count(*), sum(rating) FROM r "
    "WHERE genres LIKE '%Comedy%' AND coalesce(rating, 0) < 4",
}


def first_and_best(runs: int, session: fletch.Session, query: str) -> tuple[float, float, pa.Table]:
    """The milliseconds of the first run and of the best, and the answer."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        answer = session.sql(query)
        times.append(1e3 * (time.perf_counter() - start))
    return times[0], min(times), answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="a Parquet file")
    parser.add_argument("--rows", type=int, default=50_000_000, help="repeat it to so many")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ratings.fletch"
        fletch.write(load(args.ratings, args.rows), path)
        cpu, auto, gpu = sessions = [fletch.Session(device) for device in ("cpu", "auto", "cuda")]
        for session in sessions:
            session.register("r", path)
        print(f"{'ms':24}{'cpu':>8}{'first':>8}{'auto, first':>13}{'cuda':>8}{'times':>8}")
        ratios = []
        for name, query in QUERIES.items():
            cpu_first, on_cpu, expected = first_and_best(args.runs, cpu, query)
            auto_first, _, _ = first_and_best(1, auto, query)
            _, on_gpu, found = first_and_best(args.runs, gpu, query)
            if not agree(found, expected):
                raise SystemExit(f"{name}: the answers differ")
            ratios.append(on_cpu / on_gpu)
            firsts = f"{cpu_first:8.1f}{auto_first:13.1f}"
            print(f"{name:24}{on_cpu:8.1f}{firsts}{on_gpu:8.1f}{ratios[-1]:8.1f}")
        print(f"median {statistics.median(ratios):.1f} times, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
