//! Chromium, and the checks of the page's script and style sheet, which need npm.

use std::process::Command;

use anyhow::{Context, Result};

use super::{apt, ignored_tests, succeed, works};

const ASSETS: &str = "crates/flyball-cli/src/serve/assets";

pub(super) fn run() -> Result<()> {
    install()?;
    let npx = |package: &str, args: &str| {
        succeed(Command::new("npx").args(["--yes", "--package", package]).args(args.split(' ')))
    };
    npx(
        "@biomejs/biome@2.6.11",
        &format!("biome ci --error-on-warnings --indent-style=space --line-width=100 {ASSETS}"),
    )?;
    let strictly = "--noEmit --strict --allowJs --checkJs --target es2023 --module es2022 --moduleDetection force";
    npx("typescript@7.1.2", &format!("tsc {strictly} {ASSETS}/live.js"))?;
    succeed(&mut ignored_tests("browser::"))
}

/// Installs Debian's Chromium, unless there is a `chromedriver` on the PATH.
pub(crate) fn install() -> Result<()> {
    if works("chromedriver") {
        return Ok(());
    }
    apt(&["chromium", "chromium-driver"]).context("put Chromium's `chromedriver` on the PATH")
}
