//! The `tokwise` command.

fn main() -> std::process::ExitCode {
    tokwise_cli::run(std::env::args_os()).into()
}
