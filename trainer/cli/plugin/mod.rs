//! `progrs plugin`: a module per subcommand.

mod list;

/// List, write and check reward components
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::List(args) => args.run(),
        }
    }
}
