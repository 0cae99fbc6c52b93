//! The keys of a task file that say who works: models and agents.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use flyball_contracts::Tier;
use flyball_models::{Api, CapField, Endpoint, Rates};
use flyball_workbench::{Agent, AgentSpec, Environment, Role, Staff};
use serde::Deserialize;
use toml::Spanned;

use crate::config::endpoints::Endpoints;
use crate::config::limits::{not_blank, within};
use crate::config::toml_file::TomlFile;
use crate::{Error, Result};

type Text = Spanned<String>;

/// One `[models.NAME]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [models.NAME] table")]
pub(super) struct ModelTable {
    api: Option<Api>,
    base_url: Option<Text>,
    name: Option<Text>,
    key_env: Option<Text>,
    price: Option<Rates>,
    price_percent: Option<Spanned<u32>>,
    provider: Option<String>,
    cap_field: Option<CapField>,
    context_tokens: Option<Spanned<u32>>,
    max_output_tokens: Option<Spanned<u32>>,
    effort: Option<String>,
    tier: Option<Tier>,
    timeout_seconds: Option<Spanned<f64>>,
    silence_seconds: Option<Spanned<f64>>,
    thinking_tokens: Option<Spanned<u32>>,
    stream: Option<bool>,
}

/// `[model_for]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { vote = \"cheap\" }")]
pub(super) struct RoleTable {
    plan: Option<Spanned<Names>>,
    vote: Option<Spanned<Names>>,
    implement: Option<Spanned<Names>>,
    review: Option<Spanned<Names>>,
    parsimony: Option<Spanned<Names>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a model's name, or a list of names")]
enum Names {
    One(String),
    Several(Vec<String>),
}

/// The models and agents that a file defines, and the choices among them.
#[derive(Debug, Clone, Default)]
pub(crate) struct WorkerConfig {
    pub(super) endpoints: BTreeMap<String, Endpoint>,
    agents: BTreeMap<String, Agent>,
    model: Option<String>,
    model_for: BTreeMap<Role, Vec<String>>,
    pub(super) agent: Option<Agent>,
    pub(super) escalation: Vec<Successor>,
}

/// One entry under `escalate`, as it is written.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a name, or { run = \"COMMAND\" }")]
pub(super) enum SuccessorEntry {
    Name(String),
    Command { run: String },
}

/// The worker that such an entry stands for.
#[derive(Debug, Clone)]
pub(super) enum Successor {
    Model(String),
    Agent(Agent),
    Command(String),
}

impl WorkerConfig {
    pub(super) fn define(
        source: &TomlFile,
        models: BTreeMap<Text, ModelTable>,
        agents: BTreeMap<Text, AgentSpec>,
    ) -> Result<Self> {
        let mut workers = Self::default();
        for (name, table) in models {
            workers.endpoints.insert(name.get_ref().clone(), table.endpoint(source, name)?);
        }
        for (name, spec) in agents {
            let agent = source.convert(name, |name| Agent::new(&name, spec))?;
            workers.agents.insert(agent.name().to_owned(), agent);
        }
        Ok(workers)
    }

    pub(super) fn with_model(self, name: String) -> Result<Self> {
        self.endpoint(&name)?;
        Ok(Self { model: Some(name), ..self })
    }

    pub(super) fn with_implementer(mut self, name: String) -> Result<Self> {
        self.endpoint(&name)?;
        self.model_for.insert(Role::Implement, vec![name]);
        Ok(self)
    }

    pub(super) fn with_entry(mut self, entry: SuccessorEntry) -> Result<Self> {
        match entry {
            SuccessorEntry::Name(name) => return self.with_successor(name),
            SuccessorEntry::Command { run } => {
                self.escalation.push(Successor::Command(not_blank("command", run)?));
            }
        }
        Ok(self)
    }

    pub(super) fn with_agent(self, name: String) -> Result<Self> {
        Ok(Self { agent: Some(self.agent_named(&name)?), ..self })
    }

    /// A name that the file defines comes before a preset's.
    pub(super) fn with_successor(mut self, name: String) -> Result<Self> {
        let is_model = self.endpoints.contains_key(&name);
        if is_model && self.agents.contains_key(&name) {
            return Err(Error::input(format!("`{name}` is both a model and an agent"))
                .with_hint("rename one of the two tables"));
        }
        let successor = match (self.agent_named(&name), self.endpoint(&name)) {
            (Ok(agent), _) if !is_model => Successor::Agent(agent),
            (_, Ok(_)) => Successor::Model(name),
            (_, Err(error)) if name.contains('/') => return Err(error),
            _ => {
                let defined = self.endpoints.keys().chain(self.agents.keys());
                let defined: String = defined.map(|it| format!("`{it}`, ")).collect();
                return Err(Error::input(format!("there is no model or agent `{name}`")).with_hint(
                    format!("use {defined}a model such as `openai/gpt-6.2-sol`, or an agent such as `claude`"),
                ));
            }
        };
        self.escalation.push(successor);
        Ok(self)
    }

    pub(super) fn uses_max_usd(&self) -> bool {
        self.agent.is_some() || self.escalation.iter().any(|it| !matches!(it, Successor::Model(_)))
    }

    pub(super) fn with_roles(mut self, source: &TomlFile, table: RoleTable) -> Result<Self> {
        let RoleTable { plan, vote, implement, review, parsimony } = table;
        for (role, names) in Role::ALL.iter().zip([plan, vote, implement, review, parsimony]) {
            let Some(names) = names else { continue };
            let names = source.convert(names, |names| {
                let names = match names {
                    Names::One(name) => vec![name],
                    Names::Several(names) if names.len() <= 1 || *role == Role::Vote => names,
                    Names::Several(_) => {
                        return Err(Error::input("only `vote` takes several models"));
                    }
                };
                names.iter().try_for_each(|name| self.endpoint(name).map(drop)).map(|()| names)
            })?;
            self.model_for.insert(*role, names);
        }
        Ok(self)
    }

    pub(super) fn agent_named(&self, name: &str) -> Result<Agent> {
        match self.agents.get(name) {
            Some(agent) => Ok(agent.clone()),
            None if Agent::presets().any(|preset| preset == name) => {
                Ok(Agent::new(name, AgentSpec::default())?)
            }
            None => {
                let defined = self.agents.keys().map(String::as_str);
                let known =
                    BTreeSet::from_iter(defined.chain(Agent::presets().map(|it| -> &str { it })));
                let known = Vec::from_iter(known).join(", ");
                Err(Error::input(format!("there is no agent `{name}`"))
                    .with_hint(format!("use one of {known}, or define it under [agents.NAME]")))
            }
        }
    }

    fn endpoint(&self, name: &str) -> Result<Endpoint> {
        let named = || {
            Endpoint::named(name).map_err(|error| {
                let defined: String = self.endpoints.keys().map(|it| format!("`{it}`, ")).collect();
                Error::input(format!("there is no model `{name}`: {error}")).with_hint(format!(
                    "use {defined}a name such as `openai/gpt-6.2-sol`, or define it under [models.NAME]"
                ))
            })
        };
        self.endpoints.get(name).cloned().map_or_else(named, Ok)
    }

    /// The models for each role. A panel that is to be diverse takes all that are defined, unless
    /// its own are named.
    pub(super) fn staff(&self, is_diverse: bool) -> Staff {
        let mut staff = Staff::new();
        if let Some(name) = &self.model {
            staff = staff.with_model(name);
        }
        if let Some(name) = self.model.as_ref().filter(|_| is_diverse) {
            let others = self.endpoints.keys().filter(|other| *other != name);
            staff = staff.with_role(Role::Vote, [name].into_iter().chain(others));
        }
        self.model_for.iter().fold(staff, |staff, (role, names)| staff.with_role(*role, names))
    }

    pub(super) fn endpoints_for(
        &self,
        staff: &Staff,
        environment: &Environment,
    ) -> Result<Endpoints> {
        let mut endpoints = Endpoints::default();
        for name in staff.all_models() {
            let variable = |name: &str| environment.get(name).map(str::to_owned);
            endpoints.models.insert(name.clone(), self.endpoint(name)?.redirected(variable)?);
        }
        endpoints.with_prices_of(environment)
    }
}

impl ModelTable {
    fn endpoint(self, source: &TomlFile, label: Text) -> Result<Endpoint> {
        let is_named = self.api.is_none() && self.name.is_none() && label.get_ref().contains('/');
        let name = self.name.unwrap_or(label);
        let mut endpoint = match (self.base_url, self.api) {
            (Some(url), api) if !is_named => {
                let name = source.convert(name, |name| not_blank("model's name", name))?;
                source.convert(url, |url| match api {
                    Some(api) => Endpoint::new(api, &url, name),
                    None => Endpoint::at(&url, name),
                })?
            }
            (url, api) => {
                let endpoint = source.convert(name, |name| hosted(api, &name))?;
                source.fold(endpoint, url, |endpoint, url| endpoint.with_base_url(&url))?
            }
        };
        endpoint = source.fold(endpoint, self.key_env, Endpoint::with_key_env)?;
        if let Some(rates) = self.price {
            endpoint = endpoint.with_rates(rates);
        }
        if let Some(provider) = self.provider {
            endpoint = endpoint.with_provider(provider);
        }
        if let Some(cap_field) = self.cap_field {
            endpoint = endpoint.with_cap_field(cap_field);
        }
        if let Some(effort) = self.effort {
            endpoint = endpoint.with_effort(effort);
        }
        if let Some(tier) = self.tier {
            endpoint = endpoint.with_tier(tier);
        }
        endpoint = source.fold(endpoint, self.price_percent, |endpoint, percent| {
            within("price_percent", percent, 1..=10_000).map(|it| endpoint.with_price_percent(it))
        })?;
        endpoint = source.fold(endpoint, self.context_tokens, |endpoint, tokens| {
            within("context_tokens", tokens, 2048..=100_000_000)
                .map(|it| endpoint.with_context_tokens(it))
        })?;
        endpoint = source.fold(endpoint, self.max_output_tokens, |endpoint, tokens| {
            within("max_output_tokens", tokens, 16..=1_000_000)
                .map(|it| endpoint.with_max_output_tokens(it))
        })?;
        endpoint = source.fold(endpoint, self.thinking_tokens, |endpoint, tokens| {
            within("thinking_tokens", tokens, 0..=1_000_000)
                .map(|it| endpoint.with_thinking_tokens(it))
        })?;
        if let Some(streams) = self.stream {
            endpoint = endpoint.with_streaming(streams);
        }
        let time = |key, seconds| within(key, seconds, 0.1..=3600.0).map(Duration::from_secs_f64);
        endpoint = source.fold(endpoint, self.silence_seconds, |endpoint, seconds| {
            time("silence_seconds", seconds).map(|it| endpoint.with_silence_timeout(it))
        })?;
        source.fold(endpoint, self.timeout_seconds, |endpoint, seconds| {
            time("timeout_seconds", seconds).map(|it| endpoint.with_timeout(it))
        })
    }
}

/// A model with no `base_url`: at the provider in its name, or else at the maker of its API.
fn hosted(api: Option<Api>, name: &str) -> Result<Endpoint> {
    let maker = api.map(|api| if api == Api::Anthropic { "anthropic" } else { "openai" });
    let at_maker = |error| maker.map_or(Err(error), |it| Endpoint::named(&format!("{it}/{name}")));
    let endpoint = Endpoint::named(name)
        .or_else(at_maker)
        .map_err(|error| Error::input(error).with_hint("or add `base_url` to this table"))?;
    // A provider that has only Anthropic's API, or only OpenAI's, keeps to that.
    match api {
        Some(api) if api != Api::Anthropic && endpoint.api() != Api::Anthropic => {
            Ok(endpoint.with_api(api))
        }
        _ => Ok(endpoint),
    }
}
