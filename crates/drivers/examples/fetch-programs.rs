//! Fetches every pinned program into the cache, for the tests to find.

use seedbed_drivers::{Program, Programs, Settings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let programs = Programs::new(&Settings::from_environment()?);
    futures::future::try_join_all(Program::ALL.map(|program| programs.fetch(program)))
        .await
        .map(drop)
}
