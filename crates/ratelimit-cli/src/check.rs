//! `ratelimit check`: a policy, or what it makes of one request, in plain words.

use std::{fmt::Write, path::PathBuf};

use anyhow::Result;
use clap::Args;
use ratelimit_core::{Attribute, Limiter, Policy, policy::Match};

use crate::description::{Description, Fault, Field};

const EXAMPLES: &str = "\
Examples:
  ratelimit check limits.toml
  ratelimit check limits.toml --method POST --path /v1/coupons/apply --header 'x-api-key: demo'";

/// Stands for the client where none is named. It is reserved for documentation (RFC 5737).
const SOME_CLIENT: &str = "192.0.2.1";
const MOST_LISTED: usize = 10;

/// Validate a policy and explain it; given a request, say which limits it meets
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Check {
    /// The policy
    file: PathBuf,
    #[command(flatten, next_help_heading = "A request")]
    request: Option<Sample>,
}

#[derive(Args)]
struct Sample {
    /// Its method [default: GET]
    #[arg(long, short = 'X')]
    method: Option<String>,
    /// Its path, with any query [default: /]
    #[arg(long)]
    path: Option<String>,
    /// A header; repeat it for more
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The address that it comes from, which may be a proxy's [default: 192.0.2.1]
    #[arg(long, value_name = "ADDR")]
    ip: Option<String>,
    /// An attribute that the app's code supplies, such as plan=pro; repeat it for more
    #[arg(long, value_name = "NAME=VALUE")]
    attribute: Vec<String>,
}

impl Check {
    pub(crate) fn run(&self) -> Result<String> {
        let policy = Policy::from_file(&self.file)?;
        if let Some(request) = &self.request {
            return Ok(request.explain(policy).unwrap_or_else(|fault| usage(&fault.to_string())));
        }
        let mut text = format!("{} is valid.\n\n", self.file.display());
        if policy.limits().is_empty() {
            writeln!(text, "It has no limits.")?;
        }
        for limit in policy.limits() {
            writeln!(text, "{}: {limit}", limit.name)?;
        }
        for route in policy.routes() {
            writeln!(text, "{route}")?;
        }
        list(&mut text, "is blocked", policy.blocks())?;
        list(&mut text, "skips every limit", policy.allows())?;
        match policy.identity().trusted_proxies().len() {
            0 => writeln!(text, "No proxy is trusted: the client address is the connection's.")?,
            _ => {
                let header = policy.identity().client_ip_header();
                writeln!(text, "Trusted proxies give the client address in {header}.")?;
            }
        }
        Ok(text)
    }
}

fn list(text: &mut String, fate: &str, rules: &[Match]) -> std::fmt::Result {
    for rule in rules.iter().take(MOST_LISTED) {
        writeln!(text, "A request {fate} when {rule}.")?;
    }
    match rules.len().saturating_sub(MOST_LISTED) {
        0 => Ok(()),
        more => writeln!(text, "There are {more} more such rules."),
    }
}

impl Sample {
    fn explain(&self, policy: Policy) -> Result<String, Fault> {
        let limiter = Limiter::builder(policy).telemetry(false).build();
        let current = limiter.current();
        let (policy, mut request) = (current.policy(), Description::default());
        for header in &self.header {
            let Some((name, value)) = header.split_once(':') else {
                usage("--header takes a name, a colon and a value, such as 'x-api-key: demo'");
            };
            request.add(&format!("header:{name}"), value.trim(), policy)?;
        }
        for attribute in &self.attribute {
            let Some((name, value)) = attribute.split_once('=') else {
                usage("--attribute takes a name, = and a value, such as plan=pro");
            };
            if Field::named(name, policy)?.is_none() {
                usage(&format!("the policy has no attribute `{}`", name.escape_debug()));
            }
            request.add(name, value, policy)?;
        }
        for (name, value) in [("method", &self.method), ("path", &self.path), ("ip", &self.ip)] {
            request.add(name, value.as_deref().unwrap_or_default(), policy)?;
        }
        let mut defaults = Description::default();
        defaults.add("path", "/", policy)?;
        defaults.add(Attribute::Ip.name(), SOME_CLIENT, policy)?;
        request.fill_from(&defaults);

        match request.identify(&current) {
            Ok(identity) => Ok(format!("{}\n", policy.explain(&identity))),
            Err(Fault::Rejected(why)) => {
                Ok(format!("It is refused with {}. {why}\n", why.status()))
            }
            Err(fault) => Err(fault),
        }
    }
}

/// Exits as for any bad flag. Clap's own message would repeat the value, which may be an API key.
fn usage(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}
