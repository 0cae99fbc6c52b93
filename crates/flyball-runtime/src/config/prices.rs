//! The user's own copy of the price list, which all of their repositories share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flyball_models::PriceList;
use flyball_workbench::Environment;

use crate::clock::timestamp;
use crate::{Error, ErrorKind, Result, files};

const MAX_BYTES: u64 = 32 << 20;

/// The prices that runs go by: those that Flyball was built with, and any that
/// [`update_prices`] has stored.
pub fn price_list(environment: &Environment) -> Result<PriceList> {
    let Some(path) = location(environment).filter(|path| path.exists()) else {
        return Ok(PriceList::default());
    };
    let (json, date) = read(&path)?;
    PriceList::from_json(json.as_bytes(), timestamp(date)).map_err(|error| {
        Error::from(error)
            .within(path.display())
            .with_hint("run `flyball prices update`, or delete it")
    })
}

/// Stores the current list from an address or a file, by default from [`PriceList::URL`]. If that
/// cannot be had or is no price list, it fails and the earlier list stays.
///
/// A list does not say how old it is. One from a file is taken to be as old as that file.
pub async fn update_prices(environment: &Environment, source: Option<&str>) -> Result<PriceList> {
    let source = source.unwrap_or(PriceList::URL);
    let path = location(environment).ok_or_else(|| {
        Error::input("there is no home folder to keep prices in").with_hint("set XDG_DATA_HOME")
    })?;
    let (json, date) = if source.starts_with("https://") || source.starts_with("http://") {
        let fetched = PriceList::download(source, |name| environment.get(name).map(str::to_owned));
        let json = fetched.await.map_err(|error| {
            Error::new(ErrorKind::System, error).with_hint(
                "try again, or save the list by other means and name its file with --from",
            )
        })?;
        let json = String::from_utf8(json).map_err(|error| Error::input(error).within(source))?;
        (json, SystemTime::now())
    } else {
        read(Path::new(source))?
    };
    let json = json.trim_start_matches('\u{feff}');
    let list = PriceList::from_json(json.as_bytes(), timestamp(date)).map_err(|error| {
        Error::from(error).within(source).with_hint(format!("take the one at {}", PriceList::URL))
    })?;
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.and_then(|()| files::replace(&path, Some(json)))
        .and_then(|()| File::open(&path)?.set_modified(date))
        .map_err(|it| Error::io(&path, it))?;
    Ok(list)
}

fn location(environment: &Environment) -> Option<PathBuf> {
    let in_home = || Some(Path::new(environment.get("HOME")?).join(".local/share"));
    let data = environment.get("XDG_DATA_HOME").map(PathBuf::from).or_else(in_home)?;
    Some(data.join("flyball/prices.json"))
}

/// A file's text, and when it was written.
fn read(path: &Path) -> Result<(String, SystemTime)> {
    let read = File::open(path).and_then(|file| {
        let date = file.metadata()?.modified()?.min(SystemTime::now());
        Ok((std::io::read_to_string(file.take(MAX_BYTES + 1))?, date))
    });
    let shown = path.display();
    match read.map_err(|error| Error::input(format!("cannot read {shown}: {error}")))? {
        (text, date) if text.len() as u64 <= MAX_BYTES => Ok((text, date)),
        _ => Err(Error::input(format!("{shown} is over the limit of 32 MiB"))),
    }
}
