//! `--help` with its groups and examples, and the completions and man pages that come from the same definitions.

use std::fmt::Write;
use std::io;
use std::path::Path;

use clap::{Command, CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::args::Args;

/// The commands by what they are for. Clap itself can only list them all under one heading.
const GROUPS: &[(&str, &[&str])] = &[
    ("Put a cap on an agent", &["meter", "pool", "spend", "prices"]),
    (
        "Have a backlog worked through at night",
        &[
            "demo",
            "init",
            "run",
            "resume",
            "answer",
            "cancel",
            "summary",
            "serve",
            "runs",
            "show",
            "diff",
            "revise",
            "publish",
            "cases",
            "compare",
            "proposals",
            "coworker",
            "clean",
        ],
    ),
    (
        "Build and debug your own agent",
        &["log", "fork", "export", "replay", "host", "worker", "mcp"],
    ),
    ("Set up your shell", &["completions", "man"]),
];

/// Each is shown under the commands that it begins with.
const EXAMPLES: &[&str] = &[
    "demo",
    "init",
    "run",
    "run tidy.toml --budget 2 --dry-run",
    "run --goal 'Make the test pass' --check 'cargo test' --agent claude --budget 2",
    "run --backlog TODO.md --check 'cargo test' --agent claude --budget 10",
    "run --backlog label:chore --base origin/main --pool nights",
    "resume tidy --budget 3",
    "summary --since 12h --deliver",
    "revise tidy --drop format --redo lints='Keep the old name too' --onto main",
    "revise tidy --comments",
    "publish tidy --each",
    "meter --budget 5 -- claude",
    "meter --budget 2 --pool nights --price my-model=0.50,2 -- python agent.py",
    "runs --json",
    "show tidy",
    "show tidy --markdown",
    "log tidy",
    "diff tidy format",
    "answer tidy --retry 'The config is in src/settings.rs'",
    "answer tidy lints --approve",
    "cancel tidy",
    "fork tidy --at lints:implement:2 --set max_retries=6",
    "export tidy",
    "replay tidy.jsonl --log",
    "run tidy.toml --pool nights --enqueue",
    "pool set nights --usd 20 --per day",
    "pool list",
    "pool show nights",
    "pool remove nights",
    "spend --since 7d --by model",
    "host --concurrency 2",
    "prices show anthropic/claude-sonnet-5-6",
    "prices update",
    "cases find --check 'cargo test'",
    "cases find --setup 'npm ci' --check 'npm test' --commits 1000",
    "cases list --left-out",
    "compare --budget 20 --model anthropic/claude-haiku-4-5 --agent claude",
    "proposals list --all",
    "proposals show 1",
    "proposals draft --model anthropic/claude-sonnet-5-6 --budget 0.50",
    "proposals add --guidance implement='Run the formatter last' --why 'Half of the retries are for format'",
    "proposals trial 1 --budget 5",
    "proposals trial 1 --budget 5 --agent claude",
    "proposals search --budget 30 --model anthropic/claude-sonnet-5-6",
    "proposals approve 1",
    "proposals reject 1 --why 'It costs more than it saves'",
    "proposals apply 1",
    "proposals rollback 1",
    "proposals import improvements.db",
    "coworker review",
    "coworker watch --deliver 'jq -r .title | xargs -0 notify-send'",
    "coworker inbox --all",
    "coworker dismiss ID",
    "coworker note 'The release is on Friday'",
    "coworker status",
    "mcp --steps steps.toml",
    "serve --port 0",
    "completions bash > ~/.local/share/bash-completion/completions/flyball",
    "man ~/.local/share/man/man1",
    "worker --temporal localhost:7233 --remote origin --slots 8",
    "clean --finished",
];

pub(crate) fn parse() -> Args {
    Args::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit())
}

pub(crate) fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "flyball", &mut script);
    script
}

/// The page for `flyball` itself.
pub(crate) fn man_page() -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    clap_mangen::Man::new(command()).render(&mut page).map(|()| page)
}

/// Writes a page for `flyball`, and one for each of its commands.
pub(crate) fn write_man_pages(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(command(), folder)
}

fn command() -> Command {
    with_groups(Args::command()).mut_subcommands(|command| with_examples(command, ""))
}

fn with_groups(command: Command) -> Command {
    let (heading, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(groups, "{heading}{title}:{heading:#}");
        for inner in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = inner.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(groups, "  {literal}{:12}{literal:#} {about}", inner.get_name());
        }
        groups.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{options}{{after-help}}"
    ))
}

fn with_examples(command: Command, parents: &str) -> Command {
    let path = format!("{parents}{} ", command.get_name());
    let examples = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&path));
    let examples: String = examples.map(|example| format!("\n  flyball {example}")).collect();
    let command = command.after_help(format!("Examples:{examples}"));
    let command = command.mut_args(|arg| match (arg.get_id().as_str(), arg.get_help()) {
        ("run", None) => arg.help("The run's id, as `flyball runs` lists it"),
        _ => arg,
    });
    command.mut_subcommands(|command| with_examples(command, &path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        fn check(command: &Command) {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("\n  flyball "), "{} has no example", command.get_name());
            command.get_subcommands().for_each(check);
        }
        command().debug_assert();
        command().get_subcommands().for_each(check);
        for example in EXAMPLES {
            let mut words = shlex::split(&format!("flyball {example}")).unwrap();
            words.truncate(words.iter().position(|word| word == ">").unwrap_or(usize::MAX));
            assert!(command().try_get_matches_from(words).is_ok(), "{example}");
        }
    }

    #[test]
    fn every_command_is_in_one_group_of_the_help_and_has_a_man_page() {
        let (mut command, folder) = (command(), tempfile::tempdir().unwrap());
        let help = command.render_help().to_string();
        write_man_pages(folder.path()).unwrap();
        for name in command.get_subcommands().map(Command::get_name).filter(|it| *it != "help") {
            assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
            assert!(folder.path().join(format!("flyball-{name}.1")).exists(), "{name}");
        }
    }

    /// Scripts depend on these, so a line may be added and never changed.
    #[test]
    fn the_commands_and_their_options() {
        fn lines(command: &Command, parents: &str) -> String {
            let path = format!("{parents}{} ", command.get_name());
            let arguments =
                command.get_arguments().filter(|it| !it.is_global_set() || parents.is_empty());
            let arguments =
                arguments.filter(|it| it.get_id() != "help").map(|it| format!("{path}{it}\n"));
            let inner = command.get_subcommands().filter(|it| it.get_name() != "help");
            format!("{}\n", path.trim_end())
                + &arguments.chain(inner.map(|it| lines(it, &path))).collect::<String>()
        }
        let mut command = command();
        command.build();
        insta::assert_snapshot!(lines(&command, ""));
    }

    #[test]
    fn every_command_in_the_manual_parses() {
        let pages = flyball_tests::manual_pages()
            .into_iter()
            .map(|path| std::fs::read_to_string(path).unwrap());
        let text = pages.collect::<String>().replace("\\\n", "");
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let lines: Vec<_> =
            blocks.flat_map(str::lines).filter(|line| line.starts_with("flyball ")).collect();
        assert!(lines.len() > 10);
        for line in lines {
            let words = shlex::split(line).unwrap().into_iter().take_while(|word| word != "|");
            assert!(command().try_get_matches_from(words).is_ok(), "{line}");
        }
    }
}
