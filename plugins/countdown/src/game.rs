//! The numbers in play, and the moves that combine them.

use progrs_sdk::Columns;
use serde_json::Value;

use crate::expression::{Fraction, evaluate};

/// Whether a line has an operator between two numbers, and so has to be a legal move.
pub fn is_move(line: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let between = line.find(is_digit).zip(line.rfind(is_digit)).map(|(first, last)| &line[first..last]);
    between.is_some_and(|text| text.contains(['+', '-', '−', '*', '×', '/', '÷', '\\']))
}

pub struct Game {
    in_play: Vec<Fraction>,
}

impl Game {
    /// Reads the column `numbers`, or `nums`. A spreadsheet holds the list as text, such as `3, 5, 2`.
    pub fn deal(columns: &Columns) -> Result<Self, String> {
        let mut named =
            columns.iter().filter(|(name, _)| ["numbers", "nums"].contains(&&*name.trim().to_lowercase()));
        let numbers: Option<Vec<i64>> = match named.next().ok_or("the row has no `numbers` column")?.1 {
            Value::Array(items) => items.iter().map(Value::as_i64).collect(),
            Value::String(text) => {
                let words = text.split(['[', ']', ',', ';', ' ']).filter(|word| !word.is_empty());
                words.map(|word| word.parse().ok()).collect()
            }
            _ => None,
        };
        let numbers =
            numbers.filter(|numbers| numbers.len() > 1).ok_or("`numbers` must list two or more integers")?;
        Ok(Self { in_play: numbers.into_iter().map(Fraction::from).collect() })
    }

    /// Plays `EXPRESSION` or `EXPRESSION = RESULT`: its numbers leave, and its result joins. A foul changes nothing.
    pub fn play(&mut self, text: &str) -> Result<(), String> {
        let mut sides = text.split('=').map(evaluate);
        let calculation = sides.next().ok_or("the move is empty")??;
        for stated in sides {
            if stated?.value != calculation.value {
                return Err(format!("a move gives {}, and says otherwise", calculation.value));
            }
        }
        let mut left = self.in_play.clone();
        for number in calculation.numbers {
            left.swap_remove(
                left.iter().position(|&n| n == number).ok_or(format!("{number} is not in play"))?,
            );
        }
        left.push(calculation.value);
        self.in_play = left;
        Ok(())
    }

    /// The one number that is left.
    pub fn result(&self) -> Result<Fraction, String> {
        match self.in_play[..] {
            [result] => Ok(result),
            _ => Err("not every number is used".into()),
        }
    }
}
