use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use flyball_contracts::model::Usage;
use flyball_contracts::{Timestamp, Usd};
use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};

use crate::{Error, ErrorKind, Result, recent_prices};

/// 30 October 2026, the date of the list in the `genai-prices` crate, in days since 1970.
const CRATE_DAY: u64 = 20_756;

static RECENT: LazyLock<Calculator> = LazyLock::new(recent_prices::calculator);

/// What providers charge for their models, as the genai-prices project lists it.
///
/// The default is the list that Flyball was built with. One that is
/// [loaded](PriceList::from_json) takes its place wherever it is newer and has the model.
#[derive(Clone, Default)]
pub struct PriceList {
    loaded: Option<Arc<Loaded>>,
}

struct Loaded {
    /// It is never changed, so a panic cannot leave it half changed.
    calculator: AssertUnwindSafe<Calculator>,
    date: Timestamp,
}

/// One model in the newest list that has it.
pub(crate) struct Listing<'a> {
    calculator: &'a Calculator,
    priced: PriceCalculation,
    pub(crate) date: Timestamp,
}

impl PriceList {
    /// Where the genai-prices project publishes its current list.
    pub const URL: &'static str = genai_prices::REMOTE_DATA_URL;

    /// Reads a list in the form of the one at [`PriceList::URL`], which was current at `date`.
    /// Fails if it has another form, or no model.
    pub fn from_json(json: &[u8], date: Timestamp) -> Result<Self> {
        let wrong = |why: &dyn fmt::Display| {
            Error::invalid(format!("this is not a price list in genai-prices' format 2: {why}"))
        };
        let calculator = Calculator::from_json(json).map_err(|error| wrong(&error))?;
        if calculator.providers().flat_map(|provider| provider.models()).next().is_none() {
            return Err(wrong(&"it has no model"));
        }
        Ok(Self {
            loaded: Some(Arc::new(Loaded { calculator: AssertUnwindSafe(calculator), date })),
        })
    }

    /// When the whole list was current. [Single prices](crate::Price::date) may be newer.
    pub fn date(&self) -> Timestamp {
        self.loaded.iter().map(|loaded| loaded.date).fold(day(CRATE_DAY), Timestamp::max)
    }

    pub(crate) fn find(
        &self,
        provider: &str,
        model: &str,
        usage: Usage,
        at: SystemTime,
    ) -> Result<Listing<'_>> {
        let counts = [
            (UsageKey::INPUT_TOKENS, usage.input()),
            (UsageKey::CACHE_READ_TOKENS, usage.cache_read()),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write()),
            (UsageKey::CACHE_WRITE_1H_TOKENS, usage.long_cache_write()),
            (UsageKey::OUTPUT_TOKENS, usage.output()),
            (UsageKey::OUTPUT_REASONING_TOKENS, usage.reasoning()),
        ];
        let usage = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let request =
            PriceRequest::new(model, &usage).with_provider_id(provider).with_timestamp(at);

        let mut lists =
            vec![(&*RECENT, day(recent_prices::DAY)), (Calculator::bundled(), day(CRATE_DAY))];
        lists.extend(self.loaded.iter().map(|loaded| (&*loaded.calculator, loaded.date)));
        lists.sort_by_key(|(_, date)| std::cmp::Reverse(*date));
        let listing = lists.into_iter().find_map(|(calculator, date)| {
            Some(Listing { calculator, priced: calculator.calculate(&request).ok()?, date })
        });
        listing.ok_or_else(|| {
            Error::new(ErrorKind::UnknownPrice, format!("no price is known for {provider}/{model}"))
        })
    }
}

impl Listing<'_> {
    /// Rounded up, but not for the noise in the last digits of a float.
    pub(crate) fn cost(&self) -> Usd {
        Usd::nanos((self.priced.total_price * 1e9 - 1e-3).ceil() as u64)
    }

    pub(crate) fn context_tokens(&self) -> Option<u32> {
        let provider =
            self.calculator.find_provider(Some(&self.priced.provider_id), None).ok()??;
        let model = provider.models().find(|model| model.id() == self.priced.model_id)?;
        model.context_window()?.try_into().ok()
    }
}

/// The provider whose own address this is.
pub fn provider_at(url: &str) -> Option<&'static str> {
    Some(Calculator::bundled().find_provider(None, Some(url)).ok()??.id())
}

fn day(since_1970: u64) -> Timestamp {
    Timestamp::default() + Duration::from_secs(since_1970 * 24 * 3600)
}

impl PartialEq for PriceList {
    fn eq(&self, other: &Self) -> bool {
        self.loaded.as_ref().map(Arc::as_ptr) == other.loaded.as_ref().map(Arc::as_ptr)
    }
}

impl fmt::Debug for PriceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriceList").field("date", &self.date()).finish_non_exhaustive()
    }
}
