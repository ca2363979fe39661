//! The ledger as CSV that a spreadsheet reads as text, whatever clients have put in it.

use axum::{
    http::{
        StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};

use super::degraded::Outage;

const COLUMNS: [&str; 10] = [
    "shard",
    "address",
    "start",
    "end",
    "cause",
    "kind",
    "subject",
    "admitted",
    "refused",
    "request_ids",
];
/// Without it, Excel reads UTF-8 as the local code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) fn of(outages: &[Outage]) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"degraded.csv\""),
    ];
    let mut text = Vec::from(BYTE_ORDER_MARK);
    match write(outages, &mut text) {
        Ok(()) => (headers, text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn write(outages: &[Outage], text: &mut Vec<u8>) -> csv::Result<()> {
    let mut sheet = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(text);
    sheet.write_record(COLUMNS)?;
    for outage in outages {
        let (shard, end) = (outage.shard.to_string(), outage.end.as_deref().unwrap_or_default());
        let mut row = |own: [&str; 5]| {
            let shared = [&*shard, &outage.address, &outage.start, end, &outage.cause];
            sheet.write_record(shared.into_iter().chain(own).map(inert))
        };
        row(["total", "", &outage.admitted.to_string(), &outage.refused.to_string(), ""])?;
        let kinds =
            [("tenant", &outage.tenants), ("route", &outage.routes), ("network", &outage.networks)];
        for (kind, rows) in kinds {
            for passed in rows {
                let subject = passed.subject.as_deref().unwrap_or_default();
                let ids = passed.request_ids.join(" ");
                row([kind, subject, &passed.requests.to_string(), "", &ids])?;
            }
        }
    }
    Ok(sheet.flush()?)
}

/// Puts an apostrophe before whatever could start a formula.
///
/// A spreadsheet set to another separator starts cells in the middle of ours, so each place where
/// one could start is treated alike.
fn inert(cell: &str) -> String {
    let (mut text, mut may_start_cell) = (String::new(), true);
    for character in cell.chars() {
        if may_start_cell && "=+-@＝＋－＠".contains(character) {
            text.push('\'');
        }
        let is_break = matches!(character, ',' | ';') || character.is_control();
        text.push(if character.is_control() { '\u{fffd}' } else { character });
        may_start_cell =
            is_break || (may_start_cell && (character.is_whitespace() || character == '"'));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn no_cell_starts_a_formula() {
        for (cell, expected) in [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "  '@SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("a;\"+1", "a;\"'+1"),
            ("\t=1", "\u{fffd}'=1"),
            ("＝1", "'＝1"),
            ("acme-eu, ops@acme", "acme-eu, ops@acme"),
        ] {
            assert_eq!(inert(cell), expected);
        }
    }
}
