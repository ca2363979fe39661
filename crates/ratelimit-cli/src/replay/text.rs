//! The report for people.

use std::fmt::{self, Formatter};

use indicatif::HumanCount;
use jiff::Timestamp;

use super::report::{Findings, Report};

const BAR_WIDTH: u64 = 30;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (requests, from, to) = (count(self.requests), time(self.from), time(self.to));
        writeln!(f, "{requests} requests, from {from} to {to} UTC.")?;
        if let Some(first) = &self.first_skipped {
            writeln!(f, "Lines skipped: {}. {first}", count(self.skipped))?;
        }
        let second = self.compare.as_ref().map(|it| &it.second);
        let all: Vec<_> = [&self.first].into_iter().chain(second).collect();
        totals(&all, self.requests).fmt(f)?;
        if let Some(comparison) = &self.compare {
            let (policy, changes) = (&comparison.second.policy, &comparison.changes);
            let [refused, allowed] = [changes.newly_refused, changes.newly_allowed].map(count);
            writeln!(
                f,
                "\n{policy} newly refuses {refused} requests, and newly allows {allowed}."
            )?;
        }
        for findings in all.iter().filter(|findings| !findings.subjects.is_empty()) {
            subjects(findings).fmt(f)?;
        }
        timeline(&all).fmt(f)?;
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {note}"))?;
        f.write_str(if self.notes.is_empty() { "" } else { "\n" })
    }
}

/// A column for each policy.
fn totals(all: &[&Findings], requests: u64) -> Table {
    let mut table = Table::new("<>>");
    let mut row = |label: &str, cell: &dyn Fn(&Findings) -> String| {
        table.row([label.to_owned()].into_iter().chain(all.iter().map(|it| cell(it))));
    };
    row("", &|it| it.policy.clone());
    row("Allowed", &|it| count(it.allowed));
    row("Refused", &|it| count(it.refused));
    row("  of all requests", &|it| format!("{:.2}%", it.refused as f64 * 100.0 / requests as f64));
    let mut names = Vec::new();
    for limit in all.iter().flat_map(|it| &it.limits) {
        names.extend((!names.contains(&&limit.name)).then_some(&limit.name));
    }
    for name in names {
        row(&format!("  by limit {name}"), &|it| match it
            .limits
            .iter()
            .find(|limit| limit.name == *name)
        {
            Some(limit) if limit.shadow => format!("{} in shadow", count(limit.refused)),
            Some(limit) => count(limit.refused),
            None => "-".to_owned(),
        });
    }
    if all.iter().any(|it| it.blocked > 0) {
        row("  by a block", &|it| count(it.blocked));
    }
    if all.iter().any(|it| it.unidentified > 0) {
        row("  as unidentified", &|it| count(it.unidentified));
    }
    table
}

fn subjects(findings: &Findings) -> Table {
    let mut table = Table::new("<<><<");
    let title = format!("Most refused by {}", findings.policy);
    table.row([&title, "Limit", "Refused", "First", "Last"].map(str::to_owned));
    for it in &findings.subjects {
        let (subject, limit) = (printable(&it.subject), it.limit.clone());
        table.row([subject, limit, count(it.refused), time(it.first), time(it.last)]);
    }
    table
}

/// The bar is that of the last policy.
fn timeline(all: &[&Findings]) -> Table {
    let mut table = Table::new(if all.len() == 1 { "<>><" } else { "<>>><" });
    let titles = all.iter().map(|it| if all.len() == 1 { "Refused" } else { &it.policy });
    let titles = ["From", "Requests"].into_iter().chain(titles).chain(["░ allowed █ refused"]);
    table.row(titles.map(str::to_owned));
    let rows = all.last().map_or(&[][..], |it| &it.timeline);
    let most = rows.iter().map(|row| row.requests).max().unwrap_or(0).max(1);
    let length = |requests: u64| (requests * BAR_WIDTH).div_ceil(most) as usize;
    for (place, row) in rows.iter().enumerate() {
        let refused =
            all.iter().filter_map(|it| it.timeline.get(place)).map(|it| count(it.refused));
        let bar = "░".repeat(length(row.requests) - length(row.refused))
            + &"█".repeat(length(row.refused));
        table.row([time(row.from), count(row.requests)].into_iter().chain(refused).chain([bar]));
    }
    table
}

struct Table {
    /// `<` or `>` for each column.
    alignments: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    fn new(alignments: &'static str) -> Self {
        Self { alignments, rows: Vec::new() }
    }

    fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let columns: Vec<_> = self.alignments.chars().zip((0..).map(width)).collect();
        writeln!(f)?;
        for row in &self.rows {
            let cells =
                row.iter().zip(&columns).map(|(cell, &(alignment, width))| match alignment {
                    '<' => format!("{cell:<width$}   "),
                    _ => format!("{cell:>width$}   "),
                });
            writeln!(f, "{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

/// A client's text, unable to steer the terminal.
pub(super) fn printable(text: &str) -> String {
    let escape = |it: char| match it {
        '"' | '\'' | '\\' => it.to_string(),
        _ => it.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

fn time(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}
