use std::process::ExitCode;

/// Rebuilding a past state is mostly allocation, and the system's allocator takes a third of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    fairlog::cli::main()
}
