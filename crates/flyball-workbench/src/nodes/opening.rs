//! The steps that spend nothing: frame and research.

use std::collections::HashSet;

use flyball_contracts::{Brief, Payload, Section, Task};
use flyball_engine::Context;

use super::workspace::Workspace;
use super::{Attempt, Job};
use crate::checkout::Pool;
use crate::checks::CheckResult;
use crate::files::remove_folder;
use crate::git::{Draft, RepoPath};
use crate::model::{Prompt, clip};
use crate::spec::{CaseStart, Order, Role};
use crate::{Error, Result};

const BASELINE: &str = "baseline";
const FILES: &str = "Files";
/// The first of these that exists tells a model how the project wants things done.
const GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "README.md"];
const MAX_FILES_SHOWN: usize = 4;
const MAX_SECTION_BYTES: usize = 8000;

/// Pins the commit and any earlier work, and leaves the list of children out of what every child is handed.
pub(super) async fn frame(workspace: &Workspace, cx: &Context, task: Task) -> Result<Task> {
    let order: Order = task.payload()?;
    let frame = &order.frame;
    let run = cx.run_id().parse()?;
    workspace.repository.obtain(&run, [&frame.base]).await?;
    workspace.repository.pin(&run, &frame.base).await?;
    for (_, terms) in order.children() {
        for commit in Attempt::earlier_in(&terms)?.iter().flat_map(Attempt::commits) {
            workspace.repository.pin(&run, commit).await?;
        }
    }
    // Existing checkouts belong to an earlier run of this name, and were set up by its rules.
    workspace.remove_checkouts(&run).await?;
    Ok(task.with_payload(frame)?)
}

/// Runs setup and the checks before anything is changed or paid for, and gathers what a model needs.
pub(super) async fn research(job: Job, task: Task) -> Result<Brief> {
    let baseline = job.measure_baseline().await?;
    let section =
        Section::new(BASELINE, Payload::new(&baseline)?.json())?.with_source(&job.frame.base)?;
    let brief = Brief::new(task.id())?.with_section(section);
    if !Role::ALL.iter().any(|role| job.frame.staff.has(*role)) {
        return Ok(brief);
    }
    let failures = baseline.iter().filter_map(CheckResult::failure);
    let clues: Vec<_> = [task.goal()].into_iter().chain(failures).collect();
    Ok(job.survey(&clues).await?.into_iter().fold(brief, Brief::with_section))
}

pub(crate) fn baseline_in(brief: &Brief) -> Result<Vec<CheckResult>> {
    let section =
        brief.section(BASELINE).ok_or_else(|| Error::invalid("the brief has no baseline"))?;
    serde_json::from_str(section.content()).map_err(Error::invalid)
}

/// Adds what research found in the repository.
pub(super) fn with_survey(prompt: Prompt, research: &Brief) -> Prompt {
    with_survey_except(prompt, research, &[])
}

/// Like `with_survey`, but without these files, which the model is shown in another way.
pub(super) fn with_survey_except(prompt: Prompt, research: &Brief, files: &[String]) -> Prompt {
    let is_shown = |section: &Section| files.iter().any(|file| section.name() == title_of(file));
    let sections = research.sections().iter().filter(|it| it.name() != BASELINE && !is_shown(it));
    sections.fold(prompt, |prompt, section| prompt.with(section.name(), section.content()))
}

fn title_of(file: &str) -> String {
    format!("{file}, before the work")
}

impl Job {
    /// The checks first run unconfined, which lets them fetch what they need. Then they run
    /// confined, as a model's code will, so that no money is spent on failures that only
    /// confinement causes.
    async fn measure_baseline(&self) -> Result<Vec<CheckResult>> {
        let (pool, checks) = (self.pool(), self.task_checks());
        let free = Pool { confinement: None, ..self.pool() };
        let checkout = free.reused(&self.frame.base).await?;
        if let Some(why) = &checkout.setup_failure {
            return Err(Error::system(format!("setup failed, so no work was started: {why}")));
        }
        if let Err(error) = checkout.require_large_files().await {
            // The checkout is removed, so that a resume does not reuse one that holds Git LFS
            // pointers.
            return remove_folder(&checkout.dir).await.and(Err(error));
        }
        let baseline = checkout.check(&checks, |_| true).await?;
        checkout.require_own_code(&self.frame.base, &checks).await?;
        let case = self.frame.rules.case;
        if case.is_none() {
            checkout.require_ignored_files(&self.frame.base, &baseline).await?;
        } else if baseline.iter().all(CheckResult::passed) {
            return Err(Error::system("its checks now pass before any work"));
        }
        let is_broken =
            |check: &&CheckResult| check.could_not_run && case != Some(CaseStart::CannotRun);
        if let Some(why) = baseline.iter().filter(is_broken).find_map(CheckResult::failure) {
            return Err(Error::system(format!(
                "a check cannot run, so no work was started (a run keeps its checks and its commit, so to mend either, start a new one): {why}"
            )));
        }
        if pool.confinement.is_none() {
            return Ok(baseline);
        }
        let checkout = checkout.set_up_in(&pool, &self.frame.base).await?;
        let confined = checkout.check(&checks, |_| true).await?;
        for (free, confined) in baseline.iter().zip(&confined) {
            let is_worse = free.passed()
                || (confined.could_not_run && !free.could_not_run)
                || confined.passes_fewer_than(free);
            if let Some(why) = confined.failure().filter(|_| is_worse) {
                return Err(Error::system(format!(
                    "a check does worse when it is confined, so no work was started; under [confine], \
                     set `network = true`, or list the folders that it needs as `readable` or \
                     `writable`, and start a new run: {why}"
                )));
            }
        }
        Ok(baseline)
    }

    /// The names of the files, the project's guide, and the files that the clues mention.
    async fn survey(&self, clues: &[&str]) -> Result<Vec<Section>> {
        let draft = Draft::of(self.repository(), &self.frame.base).await?;
        let files = draft.list(".").await?;
        let is_in_path = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        let words = clues.iter().flat_map(|clue| clue.split(move |c| !is_in_path(c)));
        let words: HashSet<_> = words.map(|word| word.trim_end_matches('.')).collect();
        let guide = GUIDES.iter().find_map(|guide| files.iter().find(|file| file == guide));
        let mentioned =
            files.iter().filter(|file| words.contains(file.as_str()) && Some(*file) != guide);

        let mut sections = vec![Section::new(FILES, clip(&files.join("\n"), MAX_SECTION_BYTES))?];
        for file in guide.into_iter().chain(mentioned.take(MAX_FILES_SHOWN)) {
            let Ok(path) = RepoPath::new(file) else { continue };
            let text = match draft.read(&path).await? {
                Err(_) if Some(file) == guide => {
                    self.repository().text_of(&self.frame.base, file).await?
                }
                text => text.ok(),
            };
            if let Some(text) = text {
                sections.push(
                    Section::new(title_of(file), clip(&text, MAX_SECTION_BYTES))?
                        .with_source(file)?,
                );
            }
        }
        Ok(sections)
    }
}
