//! Standard error: logs, progress bars and the final error, none of which tears another.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Where a command writes its data, unbuffered. `io::stdout()` will not do: once a plugin is loaded it leads
/// to standard error, along with whatever the plugin prints.
pub fn output() -> io::Result<&'static std::fs::File> {
    progrs::sdk::host::reserve_stdout()
}

/// As [`output`], for text that people read.
pub fn text() -> io::Result<impl Write> {
    output().map(Printable)
}

/// A bar of `length` units, and then whatever `set_message` is given. Logs appear above
/// it. It is hidden, as `is_hidden` tells, when standard error is not a terminal.
pub fn progress_bar(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:20}] {pos}/{len}  {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    BARS.add(ProgressBar::new(length).with_style(style).with_prefix(label.to_owned()))
}

/// Sends `tracing` events to standard error: ours from `info` and other crates' from `warn`, unless
/// `RUST_LOG` says otherwise.
pub fn start_logging() {
    let chosen =
        std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse().ok());
    let filter =
        chosen.unwrap_or_else(|| Targets::new().with_default(Level::WARN).with_target("progrs", Level::INFO));
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let fields = debug_fn(|writer, field, value| match field.name() {
        "message" => writer.write_str(&printable_lines(&format!("{value:?}"))),
        name => write!(writer, "{name}={}", printable(&format!("{value:?}"))),
    });
    let format = tracing_subscriber::fmt::layer().without_time().with_target(false).with_ansi(colour);
    let format = format.fmt_fields(fields.delimited(" "));
    tracing_subscriber::registry()
        .with(format.with_writer(|| AboveBars).log_internal_errors(false))
        .with(filter)
        .init();
}

/// Prints an error with each of its causes that its own message does not already quote.
pub fn report(error: &anyhow::Error) {
    let mut message = String::from("error");
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    // There is nowhere left to report a failure to write this.
    let _ = Printable(AboveBars).write_all(format!("{message}\n").as_bytes());
}

/// The start of a long text, on one line.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    printable(&text[..end]) + if end < text.len() { "…" } else { "" }
}

/// Control characters in a data set must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// As [`printable`], but line breaks and tabs stay.
fn printable_lines(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

/// Takes whole characters, and passes them on [printable](printable_lines).
struct Printable<W>(W);

impl<W: Write> Write for Printable<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.write_all(printable_lines(&String::from_utf8_lossy(text)).as_bytes()).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Takes whole lines, and draws the bars again after them.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(lines)).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
