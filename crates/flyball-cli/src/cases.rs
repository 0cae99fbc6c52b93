//! `flyball cases`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::ExitCode;

use flyball::runtime::{
    Error, ErrorKind, ExaminedCommit, FindCasesOptions, FoundCases, Project, RunStatus, TASK_FILE,
    TaskFile,
};
use flyball::workbench::{Case, LeftOutCommit};
use serde_json::{Value, json};

use crate::args::Options;
use crate::args::cases::{Command, FindArgs};
use crate::drive::{exit_code, task_with};
use crate::next::{Next, run_again};
use crate::report::counted;
use crate::signals::interrupted;
use crate::terminal::{headline, table, tell, tell_notes};

pub(crate) async fn execute(options: &Options, command: Command) -> Result<ExitCode, Error> {
    let project = options.project().await?;
    match command {
        Command::Find(args) => return find(options, &project, args).await,
        Command::List { left_out: true } => {
            let commits = project.commits_left_out()?;
            options.say(&commits, || left_out(&commits))?;
        }
        Command::List { left_out: false } => {
            let cases = project.cases()?;
            options.say(&as_json(&cases), || match cases.is_empty() {
                true => {
                    "There are none; `flyball cases find --check CMD` looks for some.\n".to_owned()
                }
                false => list(&cases),
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn find(options: &Options, project: &Project, args: FindArgs) -> Result<ExitCode, Error> {
    let path = project.repository().root().join(TASK_FILE);
    let task = match (args.check.is_empty(), path.exists()) {
        (false, _) => task_with("Find cases", &args.check, &path)?,
        (true, true) => TaskFile::read(&path)?,
        (true, false) => {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "no command is named to run the tests",
            )
            .with_hint(
                "pass one, such as --check 'cargo test', or write a task file with `flyball init`",
            ));
        }
    };
    let mut how = args
        .commits
        .into_iter()
        .try_fold(FindCasesOptions::new(), FindCasesOptions::with_max_commits)?;
    how = args.cases.into_iter().try_fold(how, FindCasesOptions::with_max_cases)?;
    how = args.repeats.into_iter().try_fold(how, FindCasesOptions::with_repeats)?;
    how = if args.again { how.afresh() } else { how };
    let task = args.checkout.applied_to(task)?;
    let task = args.command_minutes.into_iter().try_fold(task, TaskFile::with_command_minutes)?;
    let found = project.find_cases(&task, how, interrupted()?, progress).await?;
    tell_notes(&found.notes);
    options.say(&as_json(&found.cases), || summary(&found, &Next::new(options)))?;
    Ok(exit_code(found.status))
}

fn progress(it: ExaminedCommit<'_>) {
    let (commit, verdict, subject) = match it.result {
        Ok(case) => (case.commit(), "is a case".to_owned(), case.goal()),
        Err(other) => (other.commit.as_str(), other.reason.to_string(), other.subject.as_str()),
    };
    tell(format_args!(
        "{}/{}  {commit:.12} {verdict}: {}",
        it.number,
        it.commits,
        headline(subject)
    ));
}

fn as_json(cases: &[Case]) -> Value {
    let entry = |it: &Case| json!({"id": it.id(), "commit": it.commit(), "base": it.base(), "goal": it.goal()});
    cases.iter().map(entry).collect()
}

fn list(cases: &[Case]) -> String {
    table(["CASE", "GOAL"], cases.iter().map(|it| [it.id().to_owned(), headline(it.goal())]))
}

fn left_out(commits: &[LeftOutCommit]) -> String {
    let row = |it: &LeftOutCommit| {
        [format!("{:.12}", it.commit), it.reason.to_string(), headline(&it.subject)]
    };
    table(["COMMIT", "LEFT OUT BECAUSE IT", "SUBJECT"], commits.iter().map(row))
}

fn summary(found: &FoundCases, next: &Next) -> String {
    let mut text = if found.cases.is_empty() { String::new() } else { list(&found.cases) + "\n" };
    let commits = counted(found.cases.len() + found.left_out.len(), "commit", "commits");
    let _ = writeln!(text, "Found {} in {commits}.", counted(found.cases.len(), "case", "cases"));
    let mut counts = BTreeMap::<_, usize>::new();
    found.left_out.iter().for_each(|it| *counts.entry(it.reason).or_default() += 1);
    for (reason, count) in counts {
        let _ = writeln!(text, "{count:>6} left out: {reason}");
    }
    if found.status != RunStatus::Done || found.cases.is_empty() {
        return text + &run_again(found.status);
    }
    format!("{text}\nNext     {}\n", next.flyball("compare --budget USD --model M --agent NAME"))
}
