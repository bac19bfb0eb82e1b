//! Every figure of `docs/performance.md` that needs no outside data, each beside its baseline.
//!
//! `cargo bench` runs them all, and `cargo bench -- NAME...` some.

mod decide;
mod history;
mod inputs;
mod measure;
mod simulate;
mod writes;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Bench = fn() -> anyhow::Result<()>;

const BENCHES: [(&str, Bench); 5] = [
    ("contention", simulate::contention),
    ("decide", decide::run),
    ("writes", writes::durable),
    ("baseline", writes::kueue_baseline),
    ("history", history::run),
];

fn main() -> anyhow::Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, bench) in BENCHES.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n## {name}");
        bench()?;
    }
    Ok(())
}
