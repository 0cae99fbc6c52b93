//! The commands in the manual, and the picture of the page.

use anyhow::Result;

use super::{apt, browser, ignored_tests, installed, succeed, works, workspace};

/// Checks that each command prints what the manual shows.
pub(super) fn run() -> Result<()> {
    install()?;
    succeed(&mut ignored_tests("manual::"))
}

/// Writes today's output into the manual, and takes the picture again.
pub(crate) fn update() -> Result<()> {
    install().and_then(|()| browser::install())?;
    succeed(ignored_tests("manual::").env("FLYBALL_UPDATE_MANUAL", "1"))?;
    let pictures = installed("screenshots");
    std::fs::create_dir_all(&pictures)?;
    succeed(ignored_tests("browser::a_live_run").env("FLYBALL_SCREENSHOTS", &pictures))?;
    std::fs::copy(pictures.join("live-top.png"), workspace().join("docs/page.png"))?;
    Ok(())
}

fn install() -> Result<()> {
    if works("curl") { Ok(()) } else { apt(&["curl"]) }
}
