//! The options that send a command to Temporal, and those of `flyball worker`.

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "On Temporal")]
pub(crate) struct Place {
    /// Use the Temporal server at this host:port; TEMPORAL_* variables and temporal.toml apply
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) temporal: Option<String>,
    /// Temporal's namespace [default: TEMPORAL_NAMESPACE, or default]
    #[arg(long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    /// The task queue that the workers serve [default: FLYBALL_QUEUE, or flyball]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// The git remote, by name, URL or path, through which commits reach the workers [default: FLYBALL_REMOTE]
    #[arg(long)]
    remote: Option<String>,
    /// Connect with TLS; setting TEMPORAL_API_KEY also turns TLS on
    #[arg(long)]
    pub(crate) tls: bool,
    /// How long to wait for a server or workers that have stopped answering [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) patience: Option<u32>,
    /// Only `run` has this option.
    #[arg(skip)]
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    pub(crate) heartbeat: Option<u32>,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "On Temporal")]
pub(crate) struct Following {
    /// Return once the run is under way, and leave it to the workers
    #[arg(long, requires = "temporal")]
    pub(crate) detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct WorkerArgs {
    /// How many nodes to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub(crate) slots: u16,
    /// How long running nodes have to finish after Ctrl-C or SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    pub(crate) grace: u32,
    #[command(flatten)]
    pub(crate) place: Place,
}

impl Place {
    pub(crate) fn with_heartbeat(self, heartbeat: Option<u32>) -> Self {
        Self { heartbeat, ..self }
    }

    /// The flags that lead another command to the same runs.
    pub(crate) fn flags(&self) -> Vec<&str> {
        let valued = [
            ("--temporal", &self.temporal),
            ("--namespace", &self.namespace),
            ("--queue", &self.queue),
            ("--remote", &self.remote),
        ];
        let valued = valued.into_iter().filter_map(|(flag, value)| Some([flag, value.as_deref()?]));
        valued.flatten().chain(self.tls.then_some("--tls")).collect()
    }

    #[cfg(feature = "temporal")]
    pub(crate) fn queue(&self) -> Option<String> {
        self.queue.clone().or_else(|| variable("FLYBALL_QUEUE"))
    }

    pub(crate) fn remote(&self) -> Option<String> {
        self.remote.clone().or_else(|| variable("FLYBALL_REMOTE"))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
