//! The `bakeoff` command.

#[global_allocator]
static ALLOCATOR: bakeoff::HugePages = bakeoff::HugePages;

fn main() -> std::process::ExitCode {
    bakeoff::cli::main()
}
