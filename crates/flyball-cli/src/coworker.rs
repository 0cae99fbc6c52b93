//! `flyball coworker`.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use flyball::coworker::{Message, MessageStatus, Method, Phase, Status};
use flyball::runtime::{COWORKER_FILE, CoworkerFile, Error, Project};
use serde_json::json;

use crate::args::Options;
use crate::args::coworker::{Command, Setup};
use crate::next::Next;
use crate::report::local_time;
use crate::signals::interrupted;
use crate::terminal::{headline, plain, print, tell};

/// The settings in this file, or else in the repository's own, if it has one.
pub(crate) fn settings(project: &Project, path: Option<PathBuf>) -> Result<CoworkerFile, Error> {
    let usual = Some(project.repository().root().join(COWORKER_FILE)).filter(|path| path.exists());
    Ok(path.or(usual).map(CoworkerFile::read).transpose()?.unwrap_or_default())
}

impl Setup {
    fn file(self, project: &Project) -> Result<CoworkerFile, Error> {
        let mut file = settings(project, self.config)?;
        if let Some(model) = self.model {
            file = file.with_model(model);
        }
        if let Some(name) = self.method {
            file = file.with_method(if name == "direct" { Method::Direct } else { Method::Staged });
        }
        if let Some(budget) = self.budget {
            file = file.with_usd_a_day(budget)?;
        }
        file = self.source.into_iter().try_fold(file, CoworkerFile::with_source)?;
        if let Some(command) = self.deliver {
            file = file.with_delivery(command)?;
        }
        Ok(file)
    }
}

pub(crate) async fn execute(options: &Options, command: Command) -> Result<ExitCode, Error> {
    let (project, next) = (options.project().await?, Next::new(options));
    match command {
        Command::Review(setup) => {
            let status = project.coworker(&setup.file(&project)?)?.review_now().await?;
            options.say(&status, || status_in_words(&status, &next))?;
            return Ok(ExitCode::from(u8::from(status.phase == Phase::Failed)));
        }
        Command::Watch(setup) => {
            let (coworker, stop, mut last) =
                (project.coworker(&setup.file(&project)?)?, interrupted()?, None);
            let show = |status: &Status| {
                let news = Some((status.code, status.reason.clone()));
                if std::mem::replace(&mut last, news.clone()) != news {
                    tell(headline(&format!("{}: {}", status.phase, status.reason)));
                    let delivered = status
                        .message
                        .iter()
                        .filter(|it| it.status == MessageStatus::Delivered && !options.json);
                    // A watcher goes on when nobody reads what it prints.
                    delivered.for_each(|message| drop(print(in_words(message, &next) + "\n")));
                }
            };
            tokio::select! {
                failure = coworker.watch(show) => match failure? {},
                () = stop => options.say(&json!({"status": "interrupted"}), String::new)?,
            }
            return Ok(ExitCode::from(130));
        }
        Command::Status(setup) => {
            let coworker = project.coworker(&setup.file(&project)?)?;
            let (status, silences) = (coworker.status().await?, coworker.inbox().silences(20)?);
            let mut both = json!(status);
            both["log"] = json!(silences);
            options.say(&both, || {
                let lines = silences.iter().map(|it| {
                    format!("  {}  {}\n", local_time(it.at, "%F %T"), headline(&it.reason))
                });
                let heading = if silences.is_empty() { "" } else { "\nLately\n" };
                format!("{}{heading}{}", status_in_words(&status, &next), lines.collect::<String>())
            })?;
        }
        Command::Inbox { all } => {
            let messages =
                if all { project.inbox()?.messages()? } else { project.open_messages().await? };
            options.say(&messages, || match messages.is_empty() {
                true => plain(&format!(
                    "There are no messages; `{}` says why.\n",
                    next.flyball("coworker status")
                )),
                false => {
                    messages.iter().map(|it| in_words(it, &next)).collect::<Vec<_>>().join("\n")
                }
            })?;
        }
        Command::Dismiss { id } => {
            let message = project.inbox()?.dismiss(&id)?;
            options.say(&message, || format!("Message {} is {}.\n", message.id, message.status))?;
        }
        Command::Note { text, remove } => {
            let inbox = project.inbox()?;
            if let Some(id) = remove {
                inbox.remove_note(id)?;
                return options
                    .say(&json!({"id": id}), || format!("Removed note {id}.\n"))
                    .map(|()| ExitCode::SUCCESS);
            }
            if let Some(id) = text.map(|text| inbox.add_note(&text)).transpose()? {
                return options
                    .say(&json!({"id": id}), || format!("Kept as note {id}.\n"))
                    .map(|()| ExitCode::SUCCESS);
            }
            let notes = inbox.notes()?;
            options.say(&notes, || match notes.is_empty() {
                true => "There are no notes.\n".to_owned(),
                false => notes
                    .iter()
                    .map(|it| format!("{:>4}  {}\n", it.id, headline(&it.text)))
                    .collect(),
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn is_open(message: &Message) -> bool {
    matches!(message.status, MessageStatus::Pending | MessageStatus::Delivered)
}

/// A message's text, less the title that it may begin with.
pub(crate) fn body(message: &Message) -> &str {
    let draft = &message.draft;
    let rest =
        draft.message.strip_prefix(&draft.title).filter(|it| it.is_empty() || it.starts_with('\n'));
    rest.unwrap_or(&draft.message).trim()
}

fn status_in_words(status: &Status, next: &Next) -> String {
    let mut text = status.message.as_ref().map(|it| in_words(it, next) + "\n").unwrap_or_default();
    let (today, phase) = (status.today, status.phase.to_string().replace('_', " "));
    let _ = writeln!(text, "Status   {phase}: {} ({})", plain(&status.reason), status.code);
    let _ = writeln!(
        text,
        "Today    messages: {}; calls: {}, for {}",
        today.messages, today.calls, today.usd
    );
    status
        .next_wake
        .into_iter()
        .for_each(|at| text += &format!("Next     not before {}\n", local_time(at, "%F %R %Z")));
    text
}

fn in_words(message: &Message, next: &Next) -> String {
    let Message { id, status, draft, reason, created_at, .. } = message;
    let sources: Vec<_> =
        draft.sources.iter().map(|source| headline(&source.to_string())).collect();
    // Marked, so that nothing in the body can pass for one of the lines below it.
    let body = plain(body(message));
    let mut text = format!(
        "Message {id} ({status}, {}): {}\n",
        local_time(*created_at, "%F %R"),
        headline(&draft.title)
    );
    text.extend(body.lines().map(|line| format!("  | {line}\n")));
    let _ = writeln!(text, "  Sources  {}", sources.join(", "));
    let until =
        format!("the reviewer holds it useful until {}", local_time(draft.expires_at, "%F %R"));
    let _ = writeln!(text, "  Why now  {}", reason.as_deref().map_or(until, headline));
    if is_open(message) {
        let _ = writeln!(
            text,
            "  Dismiss  {}",
            plain(&next.flyball(format_args!("coworker dismiss {id}")))
        );
    }
    text
}
