use std::process::ExitCode;

/// Rebuilding a past state makes many small allocations, at which the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    fairlog::cli::main()
}
