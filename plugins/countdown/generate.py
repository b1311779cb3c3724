"""Writes Countdown problems that can be solved, as train.jsonl and test.jsonl.

No set of numbers, in any order, is in both files.
"""

import argparse
import json
import random
import sys
from pathlib import Path

HELD_OUT_SHARE = 0.33
ATTEMPTS = 1000


def combine(numbers: list[int], operators: list[str]) -> int | None:
    """Works from left to right. None if the total ever stops being a positive integer."""
    total = numbers[0]
    for operator, number in zip(operators, numbers[1:], strict=True):
        quotient = total // number if total % number == 0 else 0
        total = {"+": total + number, "-": total - number, "*": total * number, "/": quotient}[operator]
        if total <= 0:
            return None
    return total


def draw(rng: random.Random, args: argparse.Namespace) -> tuple[list[int], int] | None:
    """Numbers and their target. The operators are drawn first, or adding all up would solve most problems."""
    operators = [rng.choice("+-*/" if args.products else "+-") for _ in range(args.numbers - 1)]
    for _ in range(ATTEMPTS):
        numbers = [rng.randint(1, args.largest) for _ in range(args.numbers)]
        if target := combine(numbers, operators):
            return numbers, target
    return None


def generate(args: argparse.Namespace) -> dict[str, dict[str, str]]:
    """The JSON line of each problem, by file and by the problem's text."""
    rng = random.Random(args.seed)
    wanted = {"train": args.train, "test": args.test}
    files: dict[str, dict[str, str]] = {name: {} for name in wanted}
    homes: dict[tuple[int, ...], str] = {}
    for _ in range(100 * (args.train + args.test)):
        if drawn := draw(rng, args):
            numbers, target = drawn
            home = homes.setdefault(
                tuple(sorted(numbers)), "test" if rng.random() < HELD_OUT_SHARE else "train"
            )
            problem = f"Use {', '.join(map(str, numbers))} to make {target}."
            if len(files[home]) < wanted[home]:
                files[home][problem] = json.dumps(
                    {"problem": problem, "answer": str(target), "numbers": numbers}
                )
        if all(len(files[name]) == count for name, count in wanted.items()):
            return files
    sys.exit("error: there are not that many distinct problems; raise --largest or --numbers")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent, help="where to write")
    parser.add_argument("--numbers", type=int, default=3, choices=range(2, 7), help="how many a problem has")
    parser.add_argument("--largest", type=int, default=9, help="the largest of them")
    parser.add_argument("--products", action="store_true", help="make targets with * and / too")
    parser.add_argument("--train", type=int, default=256, help="how many problems to train on")
    parser.add_argument("--test", type=int, default=128, help="how many to hold out")
    parser.add_argument("--seed", type=int, default=0, help="selects the problems")
    args = parser.parse_args()
    if min(args.largest, args.train, args.test) < 1:
        parser.error("--largest, --train and --test must be at least 1")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, rows in generate(args).items():
        (args.folder / f"{name}.jsonl").write_text("".join(f"{row}\n" for row in rows.values()))


if __name__ == "__main__":
    main()
