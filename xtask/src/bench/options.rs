//! What to measure. Both programs of the benchmark read this.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use tempfile::TempDir;

#[derive(clap::Parser)]
pub(crate) struct Options {
    pub(super) shape: Shape,
    /// Send each step's work through `call`, under a budget
    #[arg(long)]
    pub(super) metered: bool,
    /// With --metered: do not declare the nodes pure
    #[arg(long, requires = "metered")]
    pub(super) undeclared: bool,
    /// Measure the baseline instead: no engine, and one commit of 1 KiB for each step
    #[arg(long, conflicts_with = "metered")]
    pub(super) floor: bool,
    /// Run on a Temporal server, which is started for the purpose
    #[arg(long, conflicts_with_all = ["floor", "undeclared"])]
    pub(super) temporal: bool,
    /// Run on a Postgres server, which is started for the purpose: metered, in a pool, and beside DBOS
    #[arg(long, conflicts_with_all = ["floor", "undeclared", "temporal", "dir"])]
    pub(super) postgres: bool,
    /// Where to put the database [default: the workspace's target folder]
    #[arg(long)]
    pub(super) dir: Option<PathBuf>,
}

impl Options {
    /// A fresh folder. It is not in the system's temporary one, which may be in memory.
    pub(super) fn folder(&self) -> Result<TempDir> {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target");
        let parent = self.dir.clone().unwrap_or_else(default);
        std::fs::create_dir_all(&parent)?;
        Ok(tempfile::tempdir_in(parent)?)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Shape {
    /// 20 runs of 3 children, one after another
    Single,
    /// 64 runs of 3 children, all at once
    Many,
    /// One run of 100 children
    Wide100,
    /// One run of 1,000 children
    Wide1000,
    /// One run of 10,000 children
    Wide10000,
    /// Resuming a run of 10,000 children at its last step
    Resume,
    /// Resuming a run after 1,000 finished steps and after 100,000
    Past,
    /// Listing the runs of a database that holds that run
    List,
    /// A host with 10,000 waiting runs and with 100,000: its share of a core, and how soon it goes on
    Idle,
    /// What the meter adds to a request, beside LiteLLM's proxy
    Meter,
    /// The tool loop's time and stored bytes for each turn, at turn 10 and at turn 1,000
    Turns,
    /// A page of proposals, from 1,000 and from 100,000
    Proposals,
    /// The web page of a run of 1,000 children, in Chromium
    Page,
}

impl Shape {
    /// Children, runs, and runs at once.
    pub(super) fn size(self) -> (usize, usize, usize) {
        match self {
            Self::Single => (3, 20, 1),
            Self::Many => (3, 64, 64),
            Self::Wide100 => (100, 1, 1),
            Self::Wide1000 => (1000, 1, 1),
            Self::Wide10000 | Self::Resume | Self::List => (10_000, 1, 1),
            Self::Past | Self::Idle | Self::Meter | Self::Turns | Self::Proposals | Self::Page => {
                (0, 0, 0)
            }
        }
    }

    /// Otherwise the steps are only set-up, and a rate or a peak of memory would mislead.
    pub(super) fn is_timed_whole(self) -> bool {
        !matches!(
            self,
            Self::Resume
                | Self::Past
                | Self::Idle
                | Self::List
                | Self::Meter
                | Self::Proposals
                | Self::Page
        )
    }

    pub(super) fn steps(self) -> u64 {
        let (children, runs, _) = self.size();
        (runs * (7 + 4 * children)) as u64
    }
}

/// Known only on Linux.
pub(super) fn peak_rss_mib() -> Option<f64> {
    peak_rss_mib_of(std::process::id())
}

pub(super) fn peak_rss_mib_of(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: f64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some((kib / 102.4).round() / 10.0)
}
