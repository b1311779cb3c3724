//! `tensorboard/`: the numbers of `metrics.jsonl` and `eval.jsonl` as a TensorBoard event file.
//!
//! The logs are the record, and this is a view of them. Each start of a run writes a new file from the logs as
//! they stand, so a step that was cut back and made again appears once.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;
use serde_json::Value;

use super::Log;

const FOLDER: &str = "tensorboard";
const PREFIX: &str = "events.out.tfevents.";

/// The fields that we use of `Event` in TensorBoard's event.proto, and below, of the messages within it.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// A member of a `oneof`, so a zero has to be written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// The status that has a TensorBoard that is watching forget the steps from the event's on.
const START: i32 = 1;

/// A run's current event file.
#[derive(Debug)]
pub(super) struct Events(File);

impl Events {
    /// Replaces the event files of the run in `dir` by one that has what its logs have.
    pub fn start(dir: &Path) -> io::Result<Self> {
        let (folder, now) = (dir.join(FOLDER), now());
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(".progrs"))
            {
                fs::remove_file(entry.path())?;
            }
        }
        // TensorBoard goes on to a file whose name sorts after the one that it was reading.
        let mut file = BufWriter::new(File::create(folder.join(format!("{PREFIX}{now:.6}.progrs")))?);
        let (metrics, evals) = (lines(dir, Log::Metrics)?, lines(dir, Log::Eval)?);
        // The logs have no times of day, so the earlier steps are laid end to end before now.
        let seconds = |line: &Value| line["step_seconds"].as_f64().unwrap_or(0.0);
        let mut times = vec![now - metrics.iter().map(seconds).sum::<f64>()];
        metrics.iter().for_each(|line| times.push(times[times.len() - 1] + seconds(line)));
        let first = || Event { wall_time: times[0], ..Event::default() };
        file.write_all(&record(&Event { file_version: Some("brain.Event:2".into()), ..first() }))?;
        file.write_all(&record(&Event { session_log: Some(SessionLog { status: START }), ..first() }))?;
        for (log, lines) in [(Log::Metrics, &metrics), (Log::Eval, &evals)] {
            for line in lines {
                let time = line["step"].as_u64().and_then(|step| times.get(step as usize)).unwrap_or(&now);
                file.write_all(&record(&scalars(log, line, *time)))?;
            }
        }
        Ok(Self(file.into_inner()?))
    }

    /// Adds the numbers of a line that was just added to `log`.
    pub fn append(&self, log: Log, line: &Value) -> io::Result<()> {
        (&self.0).write_all(&record(&scalars(log, line, now())))
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn lines(dir: &Path, log: Log) -> io::Result<Vec<Value>> {
    match File::open(dir.join(log.file_name())) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        file => BufReader::new(file?).lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect(),
    }
}

fn scalars(log: Log, line: &Value, wall_time: f64) -> Event {
    let prefix = match (log, line["benchmark"].as_str()) {
        (Log::Eval, Some(benchmark)) => format!("eval/{benchmark}"),
        (Log::Eval, None) => "eval".into(),
        _ => "train".into(),
    };
    let mut value = Vec::new();
    collect(line, &prefix, &mut value);
    let step = line["step"].as_i64().unwrap_or(0);
    Event { wall_time, step, summary: Some(Summary { value }), ..Event::default() }
}

fn collect(json: &Value, tag: &str, scalars: &mut Vec<Scalar>) {
    if let Some(number) = json.as_f64() {
        scalars.push(Scalar { tag: tag.into(), simple_value: Some(number as f32) });
    }
    for (name, field) in json.as_object().into_iter().flatten().filter(|(name, _)| *name != "step") {
        collect(field, &format!("{tag}/{name}"), scalars);
    }
}

/// A TFRecord: the length and then the message, each followed by its masked checksum.
fn record(event: &Event) -> Vec<u8> {
    let checked = |bytes: &[u8]| {
        let masked = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
        [bytes, &masked.to_le_bytes()].concat()
    };
    let message = event.encode_to_vec();
    [checked(&(message.len() as u64).to_le_bytes()), checked(&message)].concat()
}
