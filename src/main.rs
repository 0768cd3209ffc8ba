//! The `bakeoff` command.

fn main() -> std::process::ExitCode {
    bakeoff::cli::main()
}
