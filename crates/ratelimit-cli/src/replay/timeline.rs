//! Requests and refusals over time, in a few rows however long the log is.

const MAX_ROWS: u64 = 20;
/// Each divides the next, so that rows can be joined. Past the last, widths double.
const WIDTHS: [u64; 13] =
    [1, 5, 10, 30, 60, 300, 600, 1_800, 3_600, 10_800, 21_600, 86_400, 604_800];

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    /// In Unix seconds.
    pub(super) start: u64,
    pub(super) requests: u64,
    /// By each policy.
    pub(super) refused: [u64; 2],
}

pub(super) struct Timeline {
    /// The seconds in each row.
    width: u64,
    pub(super) rows: Vec<Row>,
    /// The first and last second with a request.
    pub(super) span: (u64, u64),
}

impl Default for Timeline {
    fn default() -> Self {
        Self { width: 1, rows: Vec::new(), span: (u64::MAX, 0) }
    }
}

impl Timeline {
    /// Counts a request that is no earlier than the last.
    pub(super) fn add(&mut self, second: u64, refused: [bool; 2]) {
        if second != self.span.1 {
            self.span = (self.span.0.min(second), second);
            while second / self.width - self.span.0 / self.width >= MAX_ROWS {
                self.width =
                    WIDTHS.into_iter().find(|it| *it > self.width).unwrap_or(self.width * 2);
                std::mem::take(&mut self.rows).into_iter().for_each(|row| self.join(row));
            }
        }
        self.join(Row { start: second, requests: 1, refused: refused.map(u64::from) });
    }

    fn join(&mut self, more: Row) {
        loop {
            let start = match self.rows.last_mut() {
                Some(row) if more.start < row.start + self.width => {
                    row.requests += more.requests;
                    row.refused = [0, 1].map(|it| row.refused[it] + more.refused[it]);
                    return;
                }
                Some(row) => row.start + self.width,
                None => more.start - more.start % self.width,
            };
            self.rows.push(Row { start, ..Row::default() });
        }
    }

    pub(super) fn requests(&self) -> u64 {
        self.rows.iter().map(|row| row.requests).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_widen_and_keep_every_request_in_its_own() {
        let seconds = (0..400_u64).map(|step| 1_800_000_003 + step.pow(3));
        let mut timeline = Timeline::default();
        seconds.clone().for_each(|second| timeline.add(second, [second % 2 == 0, false]));
        assert!(timeline.rows.len() as u64 <= MAX_ROWS && timeline.requests() == 400);
        for row in &timeline.rows {
            let own =
                seconds.clone().filter(|it| (row.start..row.start + timeline.width).contains(it));
            assert_eq!(row.requests, own.clone().count() as u64);
            assert_eq!(row.refused, [own.filter(|it| it % 2 == 0).count() as u64, 0]);
        }
    }
}
