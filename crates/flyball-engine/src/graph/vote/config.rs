use serde::{Deserialize, Deserializer, Serialize};

/// How a panel is made up, and how its ballots are [counted](VoteConfig::count).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct VoteConfig {
    pub(super) strategy: Strategy,
    panel: Panel,
    pub(super) escalate_on_no_consensus: bool,
    pub(super) precision_weighted: bool,
    pub(super) correlation_aware: bool,
    pub(super) correlation_form: CorrelationForm,
    #[serde(deserialize_with = "some", skip_serializing_if = "Option::is_none")]
    min_distinct_classes: Option<usize>,
    provider_diverse: bool,
}

/// The share of the weight that a side needs to win. Abstentions have no weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// More than half.
    #[default]
    SimpleMajority,
    /// At least two thirds.
    Supermajority,
    /// All of it.
    Unanimous,
}

/// How much less each of `n` ballots from one class of model weighs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CorrelationForm {
    /// 1/√n.
    #[default]
    Sqrt,
    /// 1/n.
    Linear,
}

/// The standard loop's panels. As a setting, each is written as its size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "usize", into = "usize")]
#[non_exhaustive]
pub enum Panel {
    /// Architecture, security and scope.
    #[default]
    Three,
    /// Those, and developer experience, machine learning, product and a contrarian.
    Seven,
}

impl Panel {
    /// The voters, in order.
    pub fn roles(self) -> &'static [&'static str] {
        const ROLES: &[&str] = &[
            "architecture",
            "security",
            "scope",
            "developer_experience",
            "machine_learning",
            "product",
            "contrarian",
        ];
        match self {
            Self::Three => &ROLES[..3],
            Self::Seven => ROLES,
        }
    }
}

impl TryFrom<usize> for Panel {
    type Error = crate::Error;

    fn try_from(size: usize) -> crate::Result<Self> {
        let panel =
            [Self::Three, Self::Seven].into_iter().find(|panel| panel.roles().len() == size);
        let message = || format!("a panel has 3 or 7 voters, not {size}");
        panel.ok_or_else(|| crate::Error::config(message()))
    }
}

impl From<Panel> for usize {
    fn from(panel: Panel) -> usize {
        panel.roles().len()
    }
}

impl VoteConfig {
    /// Sets what a side needs to win.
    pub fn with_strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// Sets the panel.
    pub fn with_panel(self, panel: Panel) -> Self {
        Self { panel, ..self }
    }

    /// Says whether a vote that neither side wins goes to a person. By default it is rejected.
    pub fn with_escalate_on_no_consensus(self, escalate: bool) -> Self {
        Self { escalate_on_no_consensus: escalate, ..self }
    }

    /// Says whether a voter's [track record](super::TrackRecord) changes its weight.
    pub fn with_precision_weighted(self, weighted: bool) -> Self {
        Self { precision_weighted: weighted, ..self }
    }

    /// Makes ballots from one class of model weigh less.
    pub fn with_correlation(self, form: CorrelationForm) -> Self {
        Self { correlation_aware: true, correlation_form: form, ..self }
    }

    /// Sends a vote to a person if its ballots come from fewer classes of model than this.
    pub fn with_min_distinct_classes(self, classes: usize) -> Self {
        Self { min_distinct_classes: Some(classes), ..self }
    }

    /// Tells the vote's executor to spread the panel over providers, and to give ballots a class.
    pub fn with_provider_diverse(self, diverse: bool) -> Self {
        Self { provider_diverse: diverse, ..self }
    }

    /// The panel. The count itself takes any number of ballots.
    pub fn panel(&self) -> Panel {
        self.panel
    }

    /// Whether a voter's track record changes its weight.
    pub fn precision_weighted(&self) -> bool {
        self.precision_weighted
    }

    /// Whether the executor should spread the panel over providers. The count does not read it.
    pub fn provider_diverse(&self) -> bool {
        self.provider_diverse
    }

    pub(super) fn required_classes(&self) -> usize {
        self.min_distinct_classes.unwrap_or(if self.panel == Panel::Seven { 2 } else { 0 })
    }
}

/// Refuses `null` for a key that may only be absent.
pub(crate) fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}
