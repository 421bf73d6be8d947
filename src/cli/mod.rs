//! The command line: one module for each subcommand.

mod backup;
mod bench;
mod check;
mod generate;
mod local;
mod location;
mod reload;
mod serve;
mod topology;
mod user;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A NUMA-aware, memory-resident read server that speaks the MySQL protocol.
#[derive(Parser)]
#[command(name = "numapool", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Args),
    /// Show where workers would run, and check a topology file
    Topology(topology::Args),
    /// Compare topology files on this host
    Bench(bench::Args),
    /// Manage the users who may log in
    User(user::Args),
    /// Copy a data directory, exactly and as of one moment, while its server runs
    Backup(backup::Args),
    /// Verify a data directory, or salvage a damaged one
    Check(check::Args),
    /// Write the manual pages and shell completions
    Generate(generate::Args),
    /// For the systemd unit: reload a server, and fail if it refuses
    #[command(hide = true)]
    Reload(reload::Args),
}

/// Runs the subcommand that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(args) => serve::run(&args),
        Command::Topology(args) => topology::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::User(args) => user::run(&args),
        Command::Backup(args) => backup::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Generate(args) => generate::run(&args, Cli::command()),
        Command::Reload(args) => reload::run(&args),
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
