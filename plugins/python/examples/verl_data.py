"""Turns the JSON lines of `progrs data` into verl's Parquet, with each problem also in `extra_info`.

progrs data math500 | python verl_data.py math500.parquet
"""

import argparse
import json
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet

SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the file to write; its stem becomes `data_source`")
    out = parser.parse_args().out
    rows = [
        {
            "data_source": out.stem,
            "prompt": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": row["problem"]}],
            "reward_model": {"style": "rule", "ground_truth": row["answer"]},
            "extra_info": {"index": index, "problem": row["problem"]},
        }
        for index, row in enumerate(map(json.loads, sys.stdin.buffer))
    ]
    if not rows:
        parser.error("standard input has no problems")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
