//! A model as worker: `flyball-agent`'s loop, with tools that change a draft of the files.
//!
//! The draft follows from the recorded replies and commands alone. So after a crash the loop runs again from
//! the top at no cost, and has every change back when it reaches the call that was cut off.

use flyball_agent::{Agent, ErrorKind, Tool};
use flyball_contracts::Spend;
use flyball_engine::{BoxError, Call, Context, OnChange, Permit, ok};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::draft_commands::DraftCommands;
use super::file_tools::Files;
use super::{Attempt, Ending, Work};
use crate::git::{Answer, Draft};
use crate::model::{MIN_ROOM_BYTES, UNTRUSTED, clip};
use crate::nodes::earlier;
use crate::nodes::opening::with_survey_except;
use crate::spec::Role;
use crate::{Error, Result};

const INSTRUCTIONS: &str = "You change a git repository with the tools given, to reach the goal of \
    your part. Read before you edit, and change as little as will do. Never weaken, skip or delete a \
    test to make it pass. Run the checks. When they pass, or you can do no more, call no tool, and \
    say in a few words what you did. Nobody is there to answer questions.";
const SHELL: &str = "Run a command in a checkout of the files. What it changes is kept, so remove \
    what you only needed for a moment. Each command starts afresh in the same folder, with no input, \
    and whatever it starts ends with it. Do not commit.";
const NO_NETWORK: &str = " There is no network. To add a dependency, edit the manifest: the project's \
    setup, if it has one, then fetches it before your next command.";
/// The file in which a project tells coding agents how it wants things done.
const GUIDE: &str = "AGENTS.md";
/// An edit often misses its place several times before it fits.
const MAX_FAILED_TURNS: u32 = 12;

impl Work<'_> {
    pub(super) async fn by_model(&self) -> Result<Attempt> {
        let (job, rules, pool) = (self.job, &self.job.frame.rules, &self.job.pool());
        let model = job.model_named(self.worker_name()?)?;
        // This is recorded, so that a resume with another model builds the same conversation.
        let measure = async |permit: Permit| {
            permit.charge(Spend::ZERO);
            ok(Role::Implement.room(&model.profile()))
        };
        let call = Call::new("room").on_change(OnChange::Keep);
        let mut room = job.cx.call(call, &(), Spend::ZERO, measure).await?;
        let files = &Files {
            draft: Draft::of(job.repository(), &self.start).await?.into(),
            protected: rules.protected(&job.task_checks())?,
            page_bytes: room / 6,
        };
        let commands = &DraftCommands { work: self, files, pool, checkout: None.into() };
        // A later release may word a prompt otherwise. The reply was paid for all the same.
        let mut agent = Agent::new(&**model).on_change(OnChange::Keep).max_turns(rules.max_turns);
        // One call may build on the edits of the one before.
        agent =
            agent.max_parallel(1).max_failures(MAX_FAILED_TURNS).tools(self.tools(files, commands));
        if let Some(patience) = rules.patience {
            agent = agent.patience(patience);
        }

        let ending = loop {
            let tree = files.draft.lock().await.tree.clone();
            let (instructions, prompt) = self.opening(&tree, room).await?;
            match agent.clone().instructions(instructions).run(&job.cx, prompt).await {
                Ok(said) => break Ending { output: clip(&said, 4000), ..Ending::default() },
                Err(error) => match error.kind() {
                    ErrorKind::ContextFull if room / 2 >= MIN_ROOM_BYTES => room /= 2,
                    ErrorKind::Unavailable => return Err(Error::system(error)),
                    // This is not a failure, as the checks may pass all the same.
                    _ => break Ending { warning: Some(error.to_string()), ..Ending::default() },
                },
            }
        };
        let tree = files.draft.lock().await.tree.clone();
        self.commit(&tree, ending).await
    }

    fn tools<'a>(&self, files: &'a Files<'a>, commands: &'a DraftCommands<'a>) -> Vec<Tool<'a>> {
        let edit = "Replace `old`, which must occur exactly once, with `new`.";
        let checks = "Run the checks on the files as they are now.";
        let mut tools = vec![
            tool("list", "List the files under a folder.", |it| files.list(it)),
            tool("search", "Find the lines that hold this exact text.", |it| files.search(it)),
            tool("read", "Read a file.", |it| files.read(it)),
            tool("edit", edit, |it| files.edit(it)),
            tool("write", "Create or replace a whole file.", |it| files.write(it)),
            tool("delete", "Delete a file.", |it| files.delete(it)),
            tool("run_checks", checks, |it| commands.run_checks(it)),
        ];
        if self.job.frame.has_shell() {
            let is_offline = self.job.frame.rules.confinement.iter().any(|it| !it.has_network);
            let description = format!("{SHELL}{}", if is_offline { NO_NETWORK } else { "" });
            tools.push(tool("shell", &description, |it| commands.shell(it)));
        }
        tools
    }

    /// The instructions and the first message, which take at most three quarters of `room` bytes.
    async fn opening(&self, tree: &str, room: usize) -> Result<(String, String)> {
        let (job, mut instructions) = (self.job, format!("{INSTRUCTIONS}\n\n{UNTRUSTED}"));
        let in_workdir =
            job.frame.rules.workdir.iter().map(|it| it.join(GUIDE).display().to_string());
        let guides: Vec<_> = [GUIDE.to_owned()].into_iter().chain(in_workdir).collect();
        // These are read from the user's own commit, so no worker can write its own instructions.
        for name in &guides {
            if let Some(text) = job.repository().text_of(&job.frame.base, name).await? {
                let text = clip(&text, room / 4 / guides.len());
                instructions +=
                    &format!("\n\nFollow the project's own {name}, which says:\n\n{text}");
            }
        }
        let prompt = with_survey_except(self.prompt()?, &earlier(&job.cx, "research")?, &guides)
            .with("Your changes so far", job.repository().readable_diff(&self.base, tree).await?);
        Ok((instructions, prompt.render(room / 2)))
    }
}

/// A bad request goes back to the model. A failure of git or the disk stops the run.
fn tool<'a, A: DeserializeOwned + JsonSchema, Fut: Future<Output = Answer<String>> + Send + 'a>(
    name: &str,
    description: &str,
    function: impl Fn(A) -> Fut + Send + Sync + 'a,
) -> Tool<'a> {
    Tool::with_context(name, description, move |cx: Context, arguments| {
        let answer = function(arguments);
        async move { answer.await.map_err(|error| cx.unavailable(error))?.map_err(BoxError::from) }
    })
}
