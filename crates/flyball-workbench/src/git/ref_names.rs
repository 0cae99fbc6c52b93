//! The names of a run's branch, pins and records.

use crate::name::Name;

pub(crate) fn branch(run: &str) -> String {
    format!("flyball/{run}")
}

pub(crate) fn branch_ref(run: &Name) -> String {
    format!("refs/heads/{}", branch(run.as_str()))
}

pub(crate) fn pin(run: &Name, commit: &str) -> String {
    format!("{}/{commit}", pins(run))
}

pub(crate) fn pins(run: &Name) -> String {
    format!("refs/flyball/runs/{run}")
}

pub(crate) fn records(run: &Name) -> String {
    format!("refs/flyball/records/{run}")
}
