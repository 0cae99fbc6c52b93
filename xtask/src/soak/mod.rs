//! Real host processes work through runs in pools, while faults strike them and their database.

mod audit;
pub(crate) mod host;
mod stores;
mod work;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flyball_contracts::Usd;
use flyball_engine::pools::{Pool, Pools};
use flyball_engine::{Engine, Graph, Status};
use flyball_tests::postgres::Postgres;
use flyball_tests::proxy::{Link, Proxy};
use flyball_tests::server::Server;
use futures_util::{StreamExt, TryStreamExt, stream};
use host::Process;
use rustix::process::Signal;
use stores::LEASE;
use tokio::time::sleep;

const POOLS: u64 = 20;
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Options {
    store: Kind,
    /// How many runs, spread over 20 pools
    #[arg(long, default_value_t = 2000)]
    runs: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Six processes, each of which dies just before or after one of its commits
    Sqlite,
    /// Three processes, with a network and a server that fail too
    Postgres,
}

impl Options {
    pub(crate) fn lacks_feature(&self) -> bool {
        self.store == Kind::Postgres && !cfg!(feature = "postgres")
    }
}

#[derive(Default)]
struct Counts(BTreeMap<&'static str, usize>);

impl Counts {
    fn add(&mut self, what: &'static str, count: usize) {
        *self.0.entry(what).or_default() += count;
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (counts, began) = (&mut Counts::default(), Instant::now());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if options.store == Kind::Postgres {
            return on_postgres(options.runs, counts).await;
        }
        at_every_moment(counts).await?;
        on_sqlite(options.runs, counts).await
    })?;
    counts.0.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
    println!("no pool was passed and no recorded call was repeated, in {:.0?}", began.elapsed());
    Ok(())
}

fn pool_of(run: u64) -> String {
    format!("pool {}", run % POOLS)
}

/// The runs and their pools, as a service's front end sees them.
struct Service {
    engine: Engine,
    pools: Pools,
    server: Server,
    runs: u64,
    began: Instant,
}

impl Service {
    /// Every other pool has too little for its runs.
    async fn open(place: &str, runs: u64, slowest_call: Duration) -> Result<Self> {
        let (engine, pools) = stores::open(place, None).await?;
        let ample = work::BOUND.as_nanos() * work::CALLS * runs.div_ceil(POOLS) * 2;
        for pool in 0..POOLS {
            pools
                .set(Pool::new(pool_of(pool), Usd::nanos(ample / [1, 5][pool as usize % 2]))?)
                .await?;
        }
        let graph = Graph::function();
        let enqueue = async |run: u64| {
            engine.run(run.to_string()).pool(pool_of(run)).enqueue(&graph, &run).await.map(drop)
        };
        stream::iter(0..runs).map(Ok).try_for_each_concurrent(64, enqueue).await?;
        Ok(Self {
            engine,
            pools,
            server: work::start_server(slowest_call),
            runs,
            began: Instant::now(),
        })
    }

    fn host(&self, place: &str, fatal: Option<u64>) -> Result<Process> {
        let url = self.server.url();
        Process::start(place, url.split('/').nth(2).context("a URL")?, fatal)
    }

    /// Answers the questions that are open, and says whether any run is yet to end.
    async fn has_work(&self) -> Result<bool> {
        ensure!(
            self.began.elapsed().as_secs() < 120 + self.runs / 4,
            "the runs did not come to an end"
        );
        let Ok(runs) = self.engine.list().await else { return Ok(true) };
        let mut has_work = false;
        for (id, summary) in runs {
            let Ok(summary) = summary else { return Ok(true) };
            if summary.status() == Status::Waiting
                && !summary.is_ready()
                && summary.wake_at().is_none()
            {
                // The database may be away, and then this is tried again.
                drop(self.engine.answer(&id, "go:1", &()).await);
            }
            has_work |=
                summary.is_ready() || matches!(summary.status(), Status::Running | Status::Waiting);
        }
        Ok(has_work)
    }

    async fn audit(&self, counts: &mut Counts) -> Result<()> {
        audit::check(&self.engine, &self.pools, &self.server, self.runs, counts).await
    }
}

/// One run for each moment before and after a commit, of the pools or of the run, with a kill there.
async fn at_every_moment(counts: &mut Counts) -> Result<()> {
    for moment in 0.. {
        let folder = tempfile::tempdir()?;
        let place = folder.path().to_str().context("a plain path")?;
        let service = Service::open(place, 1, Duration::ZERO).await?;
        let (mut host, mut has_died) = (service.host(place, Some(moment))?, false);
        // The last moment comes after the run is seen to be over.
        for is_last in [false, true] {
            loop {
                sleep(if is_last { TICK } else { TICK / 10 }).await;
                if host.has_ended()? {
                    (host, has_died) = (service.host(place, None)?, true);
                }
                if !service.has_work().await? {
                    break;
                }
            }
        }
        service
            .audit(&mut Counts::default())
            .await
            .with_context(|| format!("with a kill at moment {moment}"))?;
        if !has_died {
            break;
        }
        counts.add("moments of a lone run, each tried with a kill", 1);
    }
    Ok(())
}

async fn on_sqlite(runs: u64, counts: &mut Counts) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let place = folder.path().to_str().context("a plain path")?;
    let service = Service::open(place, runs, Duration::from_millis(300)).await?;
    let start = || service.host(place, Some(fastrand::u64(..1500)));
    let mut hosts = std::iter::repeat_with(start).take(6).collect::<Result<Vec<_>>>()?;
    while service.has_work().await? {
        let victim = &hosts[fastrand::usize(..hosts.len())];
        let (what, signal) = [
            ("hosts suspended", Signal::STOP),
            ("hosts drained", Signal::TERM),
            ("hosts killed", Signal::KILL),
        ][fastrand::usize(..3)];
        victim.send(signal)?;
        counts.add(what, 1);
        sleep(5 * TICK).await;
        victim.send(Signal::CONT)?;
        for _ in 0..10 {
            for host in &mut hosts {
                if host.has_ended()? {
                    *host = start()?;
                    counts.add("hosts started again, most after a kill beside a commit", 1);
                }
            }
            sleep(TICK).await;
        }
    }
    drop(hosts);
    service.audit(counts).await
}

async fn on_postgres(runs: u64, counts: &mut Counts) -> Result<()> {
    let mut database = Postgres::start(crate::services::postgres::programs()?);
    let service = Service::open(&database.url(), runs, Duration::from_millis(300)).await?;
    let proxies = [0; 3].map(|_| Proxy::to(database.port()));
    let start = |proxy: &Proxy| service.host(&Postgres::url_at(proxy.port()), None);
    let mut hosts = proxies.iter().map(start).collect::<Result<Vec<_>>>()?;
    for round in 0.. {
        sleep(5 * TICK).await;
        if !service.has_work().await? {
            break;
        }
        let victim = fastrand::usize(..hosts.len());
        let (host, proxy) = (&hosts[victim], &proxies[victim]);
        let past_the_lease = || sleep(LEASE + 5 * TICK);
        let what = match round % 7 {
            0 => host.send(Signal::KILL).map(|()| "hosts killed")?,
            1 => {
                host.send(Signal::STOP)?;
                past_the_lease().await;
                host.send(Signal::CONT).map(|()| "hosts suspended past their leases")?
            }
            2 => {
                database.restart();
                "crashes and restarts of Postgres"
            }
            3 | 6 => {
                proxy.set(if round % 7 == 3 { Link::Silent } else { Link::Down });
                past_the_lease().await;
                proxy.set(Link::Up);
                "hosts cut off past their leases"
            }
            4 => {
                proxies.iter().for_each(|proxy| proxy.set(Link::Loses("COMMIT")));
                "times that each host lost the reply to a commit"
            }
            _ => host.send(Signal::TERM).map(|()| "hosts drained")?,
        };
        counts.add(what, 1);
        sleep(5 * TICK).await;
        for (host, proxy) in hosts.iter_mut().zip(&proxies) {
            if host.has_ended()? {
                *host = start(proxy)?;
            }
        }
    }
    drop(hosts);
    service.audit(counts).await
}
