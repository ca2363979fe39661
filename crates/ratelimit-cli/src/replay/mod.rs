//! `ratelimit replay`: what a policy would have done to the requests in an access log.

mod input;
mod order;
mod report;
mod subjects;
mod text;
mod timeline;
mod trial;

use std::{mem, panic, path::PathBuf, sync::mpsc, thread};

use anyhow::{Result, bail};
use clap::Args;
use indicatif::ProgressBar;

use self::{
    input::Logs,
    order::{InOrder, MAX_LATENESS},
    report::{Changes, Report},
    timeline::Timeline,
    trial::Trial,
};
use crate::access_log::FORMATS;

/// One thread reads while another decides. It hands over so many entries at a time.
const BATCH: usize = 1_024;
const BATCHES_AHEAD: usize = 4;

const EXAMPLES: &str = "\
Examples:
  ratelimit replay --policy limits.toml /var/log/nginx/access.log*
  docker logs caddy 2>&1 | ratelimit replay --policy limits.toml --compare stricter.toml --json";

/// Run an access log through a policy, and report who would have been refused
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Replay {
    /// The policy
    #[arg(long, env = "RATELIMIT_POLICY", value_name = "FILE")]
    policy: PathBuf,
    /// A second policy, to show beside the first
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How many of the most refused subjects to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Common or combined logs, or the JSON of Caddy or Traefik, gzipped or not; - is standard
    /// input. Several are merged by time
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
}

impl Replay {
    pub(crate) fn run(&self) -> Result<String> {
        let files = [&self.policy].into_iter().chain(&self.compare);
        let mut trials = files.map(|file| Trial::new(file)).collect::<Result<Vec<_>>>()?;
        let headers = trials.iter().flat_map(Trial::headers_read).collect();
        let progress = ProgressBar::no_length();
        let mut entries = InOrder::new(Logs::open(&self.logs, headers, &progress)?);

        let (mut timeline, mut changes) = (Timeline::default(), Changes::default());
        let (send, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let reader = thread::spawn(move || -> Result<InOrder> {
            let mut gathered = Vec::new();
            while let Some(mut batch) = entries.next_batch()? {
                gathered.append(&mut batch);
                if gathered.len() >= BATCH {
                    send.send(mem::replace(&mut gathered, Vec::with_capacity(2 * BATCH))).ok();
                }
            }
            send.send(gathered).ok();
            Ok(entries)
        });
        for entry in batches.into_iter().flatten() {
            let time = entry.time;
            let mut request = trial::Logged::from(entry);
            let mut refused = [false; 2];
            for (trial, refused) in trials.iter_mut().zip(&mut refused) {
                *refused = !trial.admits(&mut request);
            }
            timeline.add(time.as_secs(), refused);
            changes.add(refused);
        }
        let entries = reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
        progress.finish_and_clear();

        let (late, too_late, skipped) = (entries.late, entries.too_late, entries.logs.skipped);
        if too_late > timeline.requests() / 100 {
            bail!(
                "{too_late} lines are over {} minutes out of order. Sort the log, or name the \
                 files that it was joined from",
                MAX_LATENESS.as_secs() / 60
            );
        }
        if timeline.requests() == 0 {
            let why = skipped.first.map_or("The log is empty".to_owned(), |it| it.to_string());
            bail!("no line could be read as a request; replay reads {FORMATS}.\n{why}");
        }
        let report = Report::new(&trials, &timeline, changes, skipped, (late, too_late), self.top)?;
        Ok(if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            report.to_string()
        })
    }
}
