//! The benchmark. Each measurement is a fresh process on a fresh database, at default durability.

mod idle;
mod meter;
#[cfg_attr(
    not(any(feature = "postgres", feature = "temporal")),
    expect(dead_code, reason = "the embedded benchmark uses the rest")
)]
mod options;
#[cfg(feature = "browser")]
mod page;
#[cfg(feature = "postgres")]
mod postgres;
mod proposals;
#[cfg(feature = "temporal")]
mod temporal;
mod turns;
#[cfg(any(feature = "postgres", feature = "temporal"))]
#[expect(dead_code, reason = "the embedded benchmark uses the rest")]
mod workload;

use anyhow::Result;
pub(crate) use options::Options;
use options::Shape;

impl Options {
    /// Cargo's flags for the build that it needs, unless this is one.
    pub(crate) fn rebuild_with(&self) -> Option<&'static [&'static str]> {
        let is_slow = !crate::is_optimized();
        let (flags, is_needed): (&[&str], _) = match (self.shape, self.temporal) {
            // What it times is the program, which it builds itself.
            (Shape::Page, _) => (&["--features", "browser"], !cfg!(feature = "browser")),
            (Shape::Meter, _) => return None,
            _ if self.postgres => (
                &["--profile=dist", "--features", "postgres"],
                is_slow || !cfg!(feature = "postgres"),
            ),
            (Shape::Idle | Shape::Proposals | Shape::Turns, _) => (&["--profile=dist"], is_slow),
            (_, true) => (
                &["--profile=dist", "--features", "temporal"],
                is_slow || !cfg!(feature = "temporal"),
            ),
            _ => (&["--profile=dist", "--bin=bench-embedded"], true),
        };
        is_needed.then_some(flags)
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let dir = options.folder()?;
    let line = match options.shape {
        #[cfg(feature = "postgres")]
        shape if options.postgres => postgres::run(shape)?,
        Shape::Idle => idle::on_sqlite(dir.path())?,
        Shape::Meter => meter::run(&dir.path().canonicalize()?)?,
        Shape::Turns => turns::run(dir.path())?,
        Shape::Proposals => proposals::run(dir.path())?,
        #[cfg(feature = "browser")]
        Shape::Page => page::run(&dir.path().canonicalize()?)?,
        #[cfg(feature = "temporal")]
        shape => {
            use workload::Metering;
            temporal::run(
                dir.path(),
                shape,
                if options.metered { Metering::Pure } else { Metering::Off },
            )?
        }
        #[cfg(not(feature = "temporal"))]
        _ => anyhow::bail!("this build cannot measure that shape"),
    };
    println!("{line}");
    Ok(())
}
