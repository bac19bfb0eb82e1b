use std::process::ExitCode;

fn main() -> ExitCode {
    fairlog::cli::main()
}
