//! The options of `flyball meter`.

use std::ffi::OsString;
use std::path::PathBuf;

use flyball::contracts::Usd;
use flyball::models::Rates;

#[derive(clap::Args)]
pub(crate) struct MeterArgs {
    /// The most that the command may spend; needed unless it is in a pool
    #[arg(
        long,
        value_name = "USD",
        allow_negative_numbers = true,
        required_unless_present = "pool"
    )]
    pub(crate) budget: Option<Usd>,
    /// A pool whose limit also applies; repeat it for several
    #[arg(long, value_name = "NAME")]
    pub(crate) pool: Vec<String>,
    /// A model's prices, in dollars for a million tokens of input and of output; repeat it for several
    #[arg(long, value_name = "MODEL=IN,OUT", value_parser = price)]
    pub(crate) price: Vec<(String, Rates)>,
    /// Add a line of JSON to this file as each request is reserved and charged
    #[arg(long, value_name = "FILE")]
    pub(crate) log: Option<PathBuf>,
    /// Put the whole of each request in that log
    #[arg(long, requires = "log")]
    pub(crate) prompts: bool,
    /// The program and its arguments, after `--`
    #[arg(required = true, last = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

fn price(text: &str) -> Result<(String, Rates), String> {
    let parts =
        text.rsplit_once('=').and_then(|(model, it)| Some((model.trim(), it.split_once(',')?)));
    let (model, (input, output)) =
        parts.filter(|(model, _)| !model.is_empty()).ok_or("write it like my-model=0.50,2")?;
    let usd = |text: &str| text.parse::<Usd>().map_err(|error| error.to_string());
    Ok((model.to_owned(), Rates::new(usd(input)?, usd(output)?)))
}
