//! `progrs plugin`: a module per subcommand.

mod cases;
mod check;
mod list;
mod new;
mod vendor;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use progrs::Kind;

/// List, write and check reward components
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    New(new::Args),
    Check(check::Args),
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::List(args) => args.run(),
            Command::New(args) => args.run(),
            Command::Check(args) => args.run(),
        }
    }
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.map(Kind::as_str)).try_map(|name| serde_json::from_value(name.into()))
}
