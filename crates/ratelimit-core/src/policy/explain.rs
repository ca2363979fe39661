//! Limits in plain words.

use std::fmt;

use super::{Algorithm, Allowance, Burst, IfMissing, Limit, OnFailure, RouteRule, period::Span};
use crate::Attribute;

const MOST_LISTED: usize = 8;

/// `a, b and c`, cut short if there are many.
pub(super) fn listed(items: &[impl fmt::Display], conjunction: &str) -> String {
    let mut words: Vec<_> = items.iter().take(MOST_LISTED).map(ToString::to_string).collect();
    if items.len() > MOST_LISTED {
        words.push(format!("{} more", items.len() - MOST_LISTED));
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => words.concat(),
    }
}

fn amount(allowance: Allowance) -> String {
    match allowance {
        Allowance::Rate(quota) if quota.count() == 0 => "nothing".to_owned(),
        Allowance::Rate(quota) => quota.to_string(),
        Allowance::Concurrent(count) => format!("{count} in flight at once"),
        Allowance::Unlimited => "no limit".to_owned(),
    }
}

fn noun(attribute: &Attribute) -> &str {
    match attribute {
        Attribute::Ip => "client address",
        Attribute::ApiKey => "API key",
        other => other.name(),
    }
}

impl Limit {
    fn explain_counting(&self) -> String {
        let Some(quota) = self.allowance().quota().filter(|quota| quota.count() > 0) else {
            return String::new();
        };
        match (self.algorithm_in_force(), self.burst) {
            (_, Some(Burst::Peak { times, lasting })) => {
                format!(", or {times} times that for {}", Span(lasting))
            }
            (_, Some(Burst::Size(size))) => format!(", up to {size} at once"),
            (Some(Algorithm::FixedWindow), _) => ", in fixed windows aligned to UTC".to_owned(),
            (Some(Algorithm::SlidingWindow), _) => ", in a sliding window".to_owned(),
            (Some(Algorithm::SlidingLog), _) => ", in an exact sliding window".to_owned(),
            (Some(Algorithm::LeakyBucket), _) => {
                format!(", evenly paced by delays of up to {}", Span(self.max_delay_in_force()))
            }
            (Some(Algorithm::TokenBucket) | None, _) => {
                format!(", up to {} at once", quota.count())
            }
        }
    }

    fn explain_missing(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Attribute::{Ip, Method, Network, Route};
        let optional =
            self.per.iter().filter(|name| !matches!(name, Ip | Network | Method | Route));
        let optional: Vec<_> = optional.map(noun).collect();
        let fate = match self.if_missing {
            _ if optional.is_empty() => return Ok(()),
            IfMissing::Ip => "counted by client address",
            IfMissing::Skip => "not counted",
            IfMissing::Reject => "refused with 401",
        };
        write!(f, " A request with no {} is {fate}.", listed(&optional, "or"))
    }
}

/// What the limit does, in a few sentences.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nouns: Vec<_> = self.per.iter().map(noun).collect();
        match nouns.as_slice() {
            [] => f.write_str("All callers together get")?,
            [noun] => write!(f, "Each {noun} gets")?,
            _ => write!(f, "Each combination of {} gets", listed(&nouns, "and"))?,
        }
        write!(f, " {}{}", amount(self.allowance()), self.explain_counting())?;
        match self.routes.as_deref() {
            None => {}
            Some([]) => f.write_str(", only where the app checks this limit by name")?,
            Some(routes) => write!(f, ", on {}", listed(routes, "and"))?,
        }
        if !self.except.is_empty() {
            write!(f, ", except on {}", listed(&self.except, "and"))?;
        }
        if !self.when.is_empty() {
            write!(f, ", when {}", self.when)?;
        }
        f.write_str(".")?;
        if !self.plans.is_empty() {
            let plans =
                self.plans.iter().map(|(plan, has)| format!("{plan} gets {}", amount(*has)));
            write!(f, " Plan {}.", listed(&plans.collect::<Vec<_>>(), "and"))?;
        }
        self.explain_missing(f)?;
        if let Some(statuses) = &self.count {
            write!(f, " Only responses with status {} count.", listed(statuses, "or"))?;
        }
        if let Some(penalty) = self.penalty {
            let (after, rate, lasting) = (penalty.after, penalty.rate, Span(penalty.lasting));
            write!(
                f,
                " Refusal number {after} within a minute lowers it to {rate} for {lasting}."
            )?;
        }
        if self.exact {
            f.write_str(" The store decides every admission.")?;
        }
        if let Some(on_failure) = self.on_failure {
            let handling = match on_failure {
                OnFailure::Degrade => "each instance enforces a share".to_owned(),
                OnFailure::Allow => "every request passes".to_owned(),
                OnFailure::Deny => "every request gets 503".to_owned(),
                OnFailure::AllowPercent(percent) => format!("{percent}% of requests pass"),
            };
            write!(f, " If the store fails, {handling}.")?;
        }
        if self.shadow {
            f.write_str(" It only reports, and never refuses.")?;
        }
        Ok(())
    }
}

/// What the rule does, in a sentence.
impl fmt::Display for RouteRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A request to {} ", listed(&self.routes, "or"))?;
        match self.cost {
            Some(cost) => write!(f, "costs {cost}."),
            None => f.write_str("meets no limit."),
        }
    }
}
