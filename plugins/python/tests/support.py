"""What several test files share."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests/fixtures"
GROUP = {
    "answer": "4",
    "completions": ["Answer: 4", "Answer: 5", "Answer: 6"],
    "scores": [[0.9], [0.7], [0.1]],
}


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def command(name, rows, *arguments):
    """The lines that `progrs score` or `progrs verify` prints for `rows`."""
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    program = [ROOT / "target/release/progrs", name, "-", *arguments]
    printed = subprocess.run(program, input=lines, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in printed.splitlines()]


def python(script, *arguments, **options):
    """Starts `script` in an interpreter of its own."""
    line = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
