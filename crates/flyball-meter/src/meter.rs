use std::fmt;

use flyball_engine::{BoxError, Call, Context};
use flyball_models::{PriceList, Rates};
use hyper::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::provider::PROVIDERS;
use crate::session::Settings;
use crate::upstream::{Upstream, is_login};
use crate::{AllowedHost, Error, Gateway};

/// The providers' real addresses, keys and prices. It is cheap to clone.
#[derive(Clone)]
pub struct Meter(Settings);

impl Meter {
    /// `variable` looks up the usual variables of Anthropic, OpenAI, Gemini, OpenRouter and DeepSeek, such
    /// as `OPENAI_API_KEY` and `OPENAI_BASE_URL`, and `HTTPS_PROXY`. Fails if one is malformed.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let upstreams = PROVIDERS.iter().map(|provider| Upstream::new(provider, &variable));
        let (prices, price_list, reach, records_prompts) = Default::default();
        Ok(Self(Settings {
            upstreams: upstreams.collect::<Result<_, _>>()?,
            prices,
            price_list,
            reach,
            final_status: StatusCode::BAD_REQUEST,
            records_prompts,
        }))
    }

    /// Sets a model's prices, in place of any that are listed. Name it as requests do, with or without
    /// its provider in front, as in `openai/my-model`.
    pub fn with_price(mut self, model: impl Into<String>, rates: Rates) -> Self {
        self.0.prices.insert(model.into(), rates);
        self
    }

    /// Looks listed prices up in this list.
    pub fn with_price_list(self, price_list: PriceList) -> Self {
        Self(Settings { price_list, ..self.0 })
    }

    /// Lets a program reach a host through the gateway's [proxy](Gateway::proxy_url). That is not metered.
    #[doc(hidden)]
    pub fn with_reach(mut self, host: AllowedHost) -> Self {
        self.0.reach.push(host);
        self
    }

    /// Sets the status of a refusal that no retry can mend, for a program that would retry the default,
    /// which is 400. Fails unless it is from 400 to 499.
    #[doc(hidden)]
    pub fn with_refusal_status(self, status: u16) -> Result<Self, Error> {
        let valid = StatusCode::from_u16(status).ok().filter(StatusCode::is_client_error);
        let wrong = || Error(format!("a refusal's status is from 400 to 499, not {status}"));
        Ok(Self(Settings { final_status: valid.ok_or_else(wrong)?, ..self.0 }))
    }

    /// Stores the body of each request in the run's journal. By default only its model and its size are.
    pub fn recording_prompts(self) -> Self {
        Self(Settings { records_prompts: true, ..self.0 })
    }

    /// The variables that it may take a key from.
    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        PROVIDERS.iter().flat_map(|provider| provider.key_variables).copied()
    }

    /// Whether any provider has a key, or an address of the user's choice.
    #[doc(hidden)]
    pub fn has_provider(&self) -> bool {
        self.0.upstreams.iter().any(Upstream::is_usable)
    }

    /// Whether this is a subscription's login, which is never passed on.
    #[doc(hidden)]
    pub fn is_login(value: &str) -> bool {
        is_login(value)
    }

    /// Whether this environment variable must be hidden from a metered program. That is so if its name is
    /// one of the [key variables](Meter::key_variables), or if its value contains an API key or a
    /// subscription's login token.
    pub fn is_secret(&self, name: &str, value: &str) -> bool {
        Self::key_variables().any(|it| it == name)
            || Self::is_login(value)
            || self.0.upstreams.iter().any(|it| it.is_in(value))
    }

    /// Opens a gateway for `work`, which starts a program and waits for it.
    ///
    /// It is one [call](Context::call): what `work` returns is recorded, and if it is cut off it is done
    /// again from the start. The call reserves nothing. Each request through the gateway is reserved and
    /// charged by itself, and one that can never fit is refused, so the run does not stop for it.
    ///
    /// # Errors
    ///
    /// As a call does, if no port can be opened, and in a run that was started by Flyball 1.0.
    pub async fn run<T, E, Fut>(
        &self,
        cx: &Context,
        call: impl Into<Call>,
        request: &(impl Serialize + ?Sized),
        work: impl FnOnce(Gateway) -> Fut,
    ) -> flyball_engine::Result<T>
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
        Fut: Future<Output = Result<T, E>>,
    {
        let work = |spender| async move {
            let gateway = Gateway::open(self.0.clone(), spender);
            let gateway =
                gateway.map_err(|error| format!("the meter cannot open a port: {error}"))?;
            work(gateway).await.map_err(E::into)
        };
        cx.spend::<T, BoxError, _>(call, request, work).await
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("prices", &self.0.prices).finish_non_exhaustive()
    }
}
