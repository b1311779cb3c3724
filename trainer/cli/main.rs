//! The `progrs` command: a module per subcommand, each with its `Args` and their `run`.
//!
//! Data goes to [`terminal::output`] through `writeln!`, whose error ends the command quietly when the pipe is
//! closed; `println!` would panic. Progress and logs go to standard error, through [`terminal`].

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod check;
mod config_args;
mod data;
mod eval;
mod grading;
mod interrupt;
mod pace;
mod plugin;
mod presets;
mod prm;
mod progress;
mod replay;
mod report;
mod score;
mod selftest;
mod show;
mod study;
mod summary;
mod terminal;
mod train;
mod verify;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Teach language models to reason, with process rewards that the final answer keeps honest.
#[derive(Parser)]
#[command(name = "progrs", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Train(train::Args),
    Study(study::Args),
    #[command(hide = true)]
    StudyRun(study::worker::Args),
    Show(show::Args),
    Replay(replay::Args),
    Report(report::Args),
    Score(score::Args),
    Verify(verify::Args),
    Check(check::Args),
    Eval(eval::Args),
    Data(data::Args),
    Prm(prm::Args),
    Plugin(plugin::Args),
    Presets(presets::Args),
    Selftest(selftest::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(args) => args.run(),
            Self::Study(args) => args.run(),
            Self::StudyRun(args) => args.run(),
            Self::Show(args) => args.run(),
            Self::Presets(args) => args.run(),
            Self::Replay(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Score(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Eval(args) => args.run(),
            Self::Data(args) => args.run(),
            Self::Prm(args) => args.run(),
            Self::Plugin(args) => args.run(),
            Self::Selftest(args) => args.run(),
        }
    }
}

fn main() -> ExitCode {
    progrs::sdk::host::serve_if_child();
    // Each pass frees what the next needs again. Handing it back to the system in between would cost a
    // training step page faults on all of its activations.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
    let Cli { command } = Cli::parse();
    terminal::start_logging();
    // Standard output is reserved before any plugin can load.
    match terminal::output().map_err(Into::into).and_then(|_| command.run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_output(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

/// Only a command's own write counts. A broken pipe to a plugin's process comes inside a library's error.
fn is_closed_output(error: &anyhow::Error) -> bool {
    let through_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    error.downcast_ref::<io::Error>().map(io::Error::kind).or_else(through_json)
        == Some(ErrorKind::BrokenPipe)
}
