//! Writes Countdown problems that can be solved, as `train.jsonl` and `test.jsonl`.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::PathBuf;

use clap::{Parser, value_parser};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

/// Write Countdown problems. No set of numbers, in any order, is in both files
#[derive(Parser)]
struct Args {
    /// The folder to write to
    #[arg(default_value = env!("CARGO_MANIFEST_DIR"))]
    folder: PathBuf,
    /// How many numbers a problem has
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(2..=6))]
    numbers: u8,
    /// The largest of them
    #[arg(long, default_value_t = 9, value_parser = value_parser!(i64).range(2..=1000))]
    largest: i64,
    /// Make targets with × and ÷ too
    #[arg(long)]
    products: bool,
    /// How many problems to train on
    #[arg(long, default_value_t = 1000)]
    train: u16,
    /// How many to hold out
    #[arg(long, default_value_t = 128)]
    test: u16,
    /// Selects the problems
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Combines the numbers from left to right. `None` if the total ever stops being a positive integer.
fn target(numbers: &[i64], products: bool, rng: &mut impl Rng) -> Option<i64> {
    numbers[1..].iter().try_fold(numbers[0], |total, &number| {
        let quotient = if total % number == 0 { total / number } else { 0 };
        let results = [total + number, total - number, total * number, quotient];
        Some(results[rng.random_range(0..if products { 4 } else { 2 })]).filter(|&total| total > 0)
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let args = Args::parse();
    let mut rng = ChaCha8Rng::seed_from_u64(args.seed);
    let wanted = [args.train, args.test].map(usize::from);
    let (mut files, mut sides, mut seen) = ([Vec::new(), Vec::new()], HashMap::new(), HashSet::new());
    for _ in 0..1000 * (wanted[0] + wanted[1]) {
        let numbers: Vec<i64> = (0..args.numbers).map(|_| rng.random_range(1..=args.largest)).collect();
        let Some(target) = target(&numbers, args.products, &mut rng) else { continue };
        let mut set = numbers.clone();
        set.sort();
        let side = *sides.entry(set).or_insert_with(|| usize::from(rng.random_bool(0.25)));
        if files[side].len() < wanted[side] && seen.insert((numbers.clone(), target)) {
            let list: Vec<String> = numbers.iter().map(i64::to_string).collect();
            let problem = format!("Make {target} from {}.", list.join(", "));
            let row = json!({ "problem": problem, "answer": target.to_string(), "numbers": numbers });
            files[side].push(format!("{row}\n"));
        }
        if files.each_ref().map(Vec::len) == wanted {
            std::fs::create_dir_all(&args.folder)?;
            for (name, rows) in ["train.jsonl", "test.jsonl"].into_iter().zip(files) {
                std::fs::write(args.folder.join(name), rows.concat())?;
            }
            return Ok(());
        }
    }
    Err("there are not that many distinct problems; raise --largest or --numbers".into())
}
