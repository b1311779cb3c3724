//! Parquet, a page at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::errors::ParquetError;
use parquet::file::reader::SerializedFileReader;
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::Value;

use super::{Batch, Fault, Format, Place};

pub(super) struct Parquet {
    rows: RowIter<'static>,
    read: usize,
}

impl Parquet {
    pub fn new(file: File) -> Result<Self, Fault> {
        let open = || Ok(RowIter::from_file_into(Box::new(SerializedFileReader::new(file)?)));
        Ok(Self { rows: guarded(None, open)?, read: 0 })
    }
}

impl Format for Parquet {
    fn fill(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        while !batch.is_full() {
            let place = Place::Row(self.read + 1);
            let next = || Ok(self.rows.next().transpose()?.as_ref().map(object));
            let Some(row) = guarded(Some(place), next)? else { break };
            batch.push(&row.to_string(), place);
            self.read += 1;
        }
        Ok(())
    }
}

/// The `parquet` crate panics on some damaged pages and some column types.
fn guarded<T>(place: Option<Place>, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Fault> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "a page or a column type cannot be decoded".into(),
    };
    Err(Fault { place, message: format!("the Parquet file is damaged, cut short or unsupported ({cause})") })
}

fn object(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
}

fn value(field: &Field) -> Value {
    match field {
        // Widening the bits would turn 0.1 into 0.10000000149011612.
        Field::Float(number) => number.to_string().parse::<f64>().map_or(Value::Null, Value::from),
        Field::Group(row) => object(row),
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        _ => field.to_json_value(),
    }
}
