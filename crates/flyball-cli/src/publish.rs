//! `flyball publish`.

use std::process::ExitCode;

use flyball::runtime::{Error, ErrorKind, PublishOptions, Published, PublishedStatus, RunView};
use serde_json::json;

use crate::args::Options;
use crate::args::morning::PublishArgs;
use crate::markdown::Markdown;
use crate::signals::interrupted;
use crate::spending::Spending;
use crate::terminal::plain;

pub(crate) async fn execute(options: &Options, args: PublishArgs) -> Result<ExitCode, Error> {
    let (project, stop) = (options.project().await?, interrupted()?);
    let mut how = args.remote.into_iter().fold(PublishOptions::new(), PublishOptions::with_remote);
    how = args.to.into_iter().fold(how, PublishOptions::with_target);
    how = if args.each { how.for_each_child() } else { how };
    how = if args.force { how.forced() } else { how };
    let spending = &match args.each {
        true => Spending::default(),
        false => Spending::of(&project.history(&args.run).await?),
    };
    let describe = |run: &RunView| Markdown { run, spending }.to_string();
    let all = tokio::select! {
        all = project.publish(&args.run, &how, describe) => all?,
        () = stop => {
            let error = Error::new(ErrorKind::System, "publishing was interrupted");
            return Err(error.with_hint("run the same command again; it makes nothing twice"));
        }
    };
    options.say(&json!({"id": args.run, "pull_requests": all}), || {
        all.iter().map(in_words).collect()
    })?;
    Ok(ExitCode::from(u8::from(all.iter().any(|it| it.status == PublishedStatus::Failed))))
}

fn in_words(it: &Published) -> String {
    let (status, name) = (it.status.to_string(), it.child.as_ref().unwrap_or(&it.branch));
    let url = it.url.as_ref().map(|url| format!("  {url}")).unwrap_or_default();
    let reason = it.reason.iter().flat_map(|reason| crate::report::tail(reason));
    plain(&format!(
        "{status:9}  {name}{url}\n{}",
        reason.map(|line| format!("{:11}{line}\n", "")).collect::<String>()
    ))
}
