//! Every figure of `docs/performance.md` that needs no outside data, each beside its baseline.
//!
//! `cargo bench` runs them all, and `cargo bench -- NAME...` some.

mod backlog;
mod baseline;
mod daemon;
mod decide;
mod history;
mod inputs;
mod measure;
mod simulate;
mod writes;

/// The same allocator as in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Bench = fn() -> anyhow::Result<()>;

const BENCHES: [(&str, Bench); 6] = [
    ("contention", simulate::contention),
    ("decide", decide::run),
    ("backlog", backlog::run),
    ("writes", writes::run),
    ("baseline", baseline::run),
    ("history", history::run),
];

fn main() -> anyhow::Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, bench) in BENCHES {
        if wanted.is_empty() || wanted.iter().any(|argument| argument == name) {
            println!("\n## {name}");
            bench()?;
        }
    }
    Ok(())
}
