//! Runs a model from the command line.

mod args;
mod backends;
mod files;
mod inputs;
mod outputs;
mod profile;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use tracing::Level;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = [Level::WARN, Level::INFO, Level::DEBUG][usize::from(cli.verbose.min(2))];
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).with_target(false).without_time().init();

    let result = match &cli.command {
        Some(Command::Backends(args)) => backends::list(args),
        None => run::run(&cli.run),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has seen enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
