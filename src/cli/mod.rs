//! The command line: one module for each subcommand.

mod topology;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A NUMA-aware, memory-resident read server that speaks the MySQL protocol.
#[derive(Parser)]
#[command(name = "numapool", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where workers would run, and check a topology file
    Topology(topology::Args),
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Topology(args) => topology::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
